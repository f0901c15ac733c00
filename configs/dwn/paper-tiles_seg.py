# The paper's segmentation method in minutes on a CPU: 8x8 tiles over the segments, pixel for
# pixel, on a random half of the images and at the paper's distortion. The DWN learns the tiles
# themselves in place of a U-Net that hides them.
_base_ = "default_seg.py"

views = dict(reference=384, crop=48, overview=32)
model = dict(
    # A suspect must have seen a tile on flat areas, such as the mean image, so the strength does
    # not follow the texture.
    hider=dict(aligned=True, band=(0.1, 0.36), gain_exponent=0, grey_share=0.5),
    distortions=[dict(type="RandomWarp", zoom=(1, 1), degrees=0, shift=0, size=48)],
)
# As in the paper, every segment has one strength, however much of its image it covers.
marking = dict(rate=0.5, psnr=30.5, ssim=0, marked_area=1, selection="random")
train_cfg = dict(max_iters=300)
probes = dict(amplifications=(1, 1.5), mosaic=(2, 3))
twins = None
