# Tiles in place of fringes, on small images. A suspect learns them much later, but they work on
# grey images, and can start from an auxiliary set.
_base_ = "default_cls.py"

views = dict(reference=32)
model = dict(
    num_marks=20,
    hider=dict(type="TileHider", cells=16, band=(0.24, 0.51), gain_exponent=0.25, grey_share=0.5),
)
train_cfg = dict(max_iters=1000)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(hider=dict(lr_mult=1))))
# With much more amplification, a suspect confuses one tile with another.
probes = dict(amplifications=(1.5, 2, 3), mean_image_rounds=2)
