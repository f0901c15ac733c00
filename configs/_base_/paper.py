# What the paper's DWN and its baselines share: half of the images at random, no limit on the
# distortion, and enough probes on the mean image for a steady mAcc.
_base_ = "dwn.py"

views = dict(reference=96, crop=96, overview=96)  # Smaller images are used as they are.
marking = dict(rate=0.5, psnr=0, ssim=0, selection="random")
model = dict(type="DWN", task="cls", num_marks=10, loss_weights=dict(), own_jpeg=None)
probes = dict(
    queries=1540,
    controls=(40, 100),
    mean_image_rounds=50,
    amplifications=(1,),
    mosaic=(1, 1),
    short_side=256,
)
custom_hooks = []
