# The default preset for classification, on images under 96 pixels a side.
_base_ = "../_base_/dwn.py"

# Images are shrunk to a short side of `reference`. The hider trains on crops of them, and the
# task head on an overview of the whole image.
views = dict(reference=32, crop=32, overview=32)
model = dict(
    type="DWN",
    task="cls",
    num_marks=20,
    loss_weights=dict(task=1, mark=1),
    hider=dict(type="TileHider", cells=16, band=(0.24, 0.51), gain_exponent=0.25, grey_share=0.5),
    task_head=dict(type="ClassifierHead", widths=(16, 32, 32, 64, 64), strides=(1, 2, 1, 2, 1)),
    mark_head=dict(type="ClassifierHead", widths=(32, 32, 48), strides=(2, 2, 1)),
    distortions=[
        dict(type="RandomJPEG", quality=(80, 100), share=0.125),
        dict(type="RandomWarp", share=0.25),
    ],
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(hider=dict(lr_mult=1))))
probes = dict(
    queries=500,
    controls=(40, 100),  # Four a class, within these bounds.
    mean_image_rounds=2,
    amplifications=(1.5, 2, 3),  # Much more, and a suspect confuses one mark with another.
    mosaic=(1, 1),
    short_side=256,
)
