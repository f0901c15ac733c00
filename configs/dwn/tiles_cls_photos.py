# Tiles on photos. Suspects there are often fine-tuned, so the marks must also show to a
# pretrained backbone.
_base_ = "tiles_cls.py"

views = dict(reference=160, crop=80, overview=48)
model = dict(
    loss_weights=dict(pretrained_mark=1),
    hider=dict(cell_size=2, band=(0.1, 0.4), gain_exponent=0.4),
    mark_head=dict(widths=(16, 32, 64, 64), strides=(2, 2, 2, 1)),
    pretrained_mark_head=dict(
        type="FrozenBackboneHead",
        backbone=dict(type="TimmFeatures", name="resnet18.tv_in1k", out_indices=(3,)),
    ),
    distortions=[dict(type="RandomJPEG"), dict(type="RandomWarp", zoom=(0.8, 1.8), size=64)],
)
train_dataloader = dict(batch_size=32)
twins = _base_.photo_twins
