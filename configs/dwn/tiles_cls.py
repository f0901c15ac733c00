# Learned tiles in place of fringes, on small images. A suspect learns them much later, but they
# work on grey images, and can start from an auxiliary set.
_base_ = "default_cls.py"

views = dict(reference=32)
model = dict(
    num_marks=20,
    loss_weights=dict(mark=1),
    hider=dict(
        _delete_=True,
        type="TileHider",
        cells=16,
        band=(0.24, 0.51),
        gain_exponent=0.25,
        grey_share=0.5,
    ),
    mark_head=dict(type="ClassifierHead", widths=(32, 32, 48), strides=(2, 2, 1)),
    distortions=[
        dict(type="RandomJPEG", quality=(80, 100), share=0.125),
        dict(type="RandomWarp", share=0.25),
    ],
)
train_cfg = dict(max_iters=1000)
# With much more amplification, a suspect confuses one tile with another.
probes = dict(
    amplifications=(1.5, 2, 3),
    mean_image_rounds=2,
    carriers=None,
    opposite_weight=0,
    handicap_weight=0,
)
