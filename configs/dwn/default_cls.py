# The default preset for classification, on colour images under 96 pixels a side.
_base_ = "../_base_/dwn.py"

# Images are shrunk to a short side of `reference`. The hider trains on crops of them, and the
# task head on an overview of the whole image.
views = dict(reference=64, crop=32, overview=32)
model = dict(
    type="DWN",
    task="cls",
    num_marks=None,
    loss_weights=dict(task=1, mark=1),
    hider=dict(type="FringeHider", gain_exponent=-0.2),
    task_head=dict(type="ClassifierHead", widths=(16, 32, 32, 64, 64), strides=(1, 2, 1, 2, 1)),
    mark_head=dict(type="ClassifierHead", widths=(32, 32, 48), strides=(2, 2, 1)),
    distortions=[
        dict(type="RandomJPEG", quality=(80, 100), share=0.125),
        dict(type="RandomWarp", share=0.25),
    ],
)
train_cfg = dict(max_iters=1500)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(hider=dict(lr_mult=0.2))))
probes = dict(
    queries=500,
    controls=(40, 100),  # Four a class, within these bounds.
    mean_image_rounds=4,
    amplifications=(2, 3, 4),
    mosaic=(1, 1),
    short_side=256,
)
