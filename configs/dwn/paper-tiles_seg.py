# The paper's segmentation method in minutes on a CPU: 8x8 tiles over the segments, pixel for
# pixel, on a random half of the images and at the paper's distortion. The DWN learns the tiles
# themselves in place of a U-Net that hides them.
_base_ = "default_seg.py"

views = dict(reference=384, crop=48, overview=32)
model = dict(
    hider=dict(band=(0.1, 0.3), gain_exponent=0.15, grey_share=0.4),
    distortions=[dict(type="RandomWarp", zoom=(0.75, 1.25), degrees=0, shift=0, size=32)],
)
marking = dict(rate=0.5, psnr=30, ssim=0.96, marked_area=0.35, selection="random")
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(hider=dict(lr_mult=5))))
probes = dict(amplifications=(1, 1.5), mosaic=(2, 3))
twins = None
