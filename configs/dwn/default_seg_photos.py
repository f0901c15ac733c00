# The default preset for segmentation, on photos such as PASCAL VOC's.
_base_ = "default_seg.py"

views = dict(reference=384, crop=96, overview=96)
model = dict(
    loss_weights=dict(mark=0.3, pretrained_mark=1),
    hider=dict(cell_size=5, gain_exponent=0.4, band=(0.1, 0.3), grey_share=None),
    pretrained_mark_head=dict(
        type="FrozenBackboneHead",
        backbone=dict(type="TimmFeatures", name="resnet18.tv_in1k", out_indices=(3,)),
        dense=True,
    ),
    # Segmenters train over a wide range of scales.
    distortions=[dict(type="RandomWarp", zoom=(0.5, 1.0), degrees=5, shift=0, size=48)],
)
marking = dict(marked_area=0.35, selection="random")
train_dataloader = dict(batch_size=32)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(hider=dict(lr_mult=7))))
# A carrier is a mosaic of objects, so that few of its pixels are background.
probes = dict(amplifications=(1.5,), mosaic=(2, 3))
train_cfg = dict(max_iters=600)
twins = dict(
    alone=600,  # Up to this many changed images, all get twins: class marks cost more mIoU.
    least=450,
    side=160,
    detail=0.5,
    steps=16,
    psnr_margin=6,  # Twins stay this many dB over the budget, since stronger ones cost mIoU.
    pretrained=dict(sides=(128, 160), stages=(2, 3), grid=5),
    task_head=dict(grid=5, weight=0.3),
    queries=1760,
    leading_queries=460,
)
