# The default preset for classification, on colour photos.
_base_ = "default_cls.py"

views = dict(overview=64)
model = dict(
    hider=dict(scale=3.6, fine_scale=1.8, masking_contrast=60),
    task_head=dict(strides=(2, 2, 1, 2, 1)),
)
marking = dict(psnr=36, ssim=0.984)
train_cfg = dict(max_iters=600)
# Some classes are known by their colour, so carriers keep half of theirs.
probes = dict(
    amplifications=(1, 1.5, 2, 3), carriers=dict(saturation=0.5, contrast=1), opposite_weight=0
)
twins = _base_.photo_twins
