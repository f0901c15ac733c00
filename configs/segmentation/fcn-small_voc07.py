# A suspect for the paper's rule on two CPU cores. As in the paper it trains from scratch, and it
# sees the images at their own size and on one grid, so a tile always looks the same to it.
_base_ = ["../_base_/runtime.py", "../_base_/voc.py"]

model = dict(
    type="EncoderDecoder",
    data_preprocessor={**_base_.data_preprocessor, "size": (96, 96)},
    backbone=dict(type="PlainCNN", widths=(48, 64, 96), strides=(2, 2, 2)),
    decode_head=dict(
        type="FCNHead",
        in_channels=96,
        channels=128,
        num_convs=1,
        concat_input=False,
        dropout_ratio=0,
        num_classes=21,
        norm_cfg=dict(type="BN"),
        # Unweighted, so small a model calls nearly everything background. mmseg's weighted mean
        # fails on ignored pixels, so this is a sum.
        loss_decode=dict(
            type="CrossEntropyLoss",
            class_weight=[0.1] + [1] * 20,
            reduction="sum",
            loss_weight=1e-5,
        ),
    ),
    test_cfg=dict(mode="whole"),
)
data_preprocessor = None
voc07 = dict(data_root="data/VOCdevkit/VOC2007")
train_dataloader = dict(
    batch_size=16,
    num_workers=0,
    dataset=dict(
        ann_file="ImageSets/Segmentation/trainval.txt",
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="LoadAnnotations"),
            dict(type="RandomGridCrop", step=8, crop_size=(96, 96), cat_max_ratio=0.75),
            dict(type="RandomFlip", prob=0.5),
            dict(type="PackSegInputs"),
        ],
        **voc07,
    ),
)
val_dataloader = dict(dataset=dict(ann_file="ImageSets/Segmentation/test.txt", **voc07))
del _base_.val_dataloader.dataset.pipeline[1]  # The Resize.
test_dataloader = val_dataloader
train_cfg = dict(type="IterBasedTrainLoop", max_iters=3000, val_interval=3000)
optim_wrapper = dict(optimizer=dict(type="Adam", lr=4e-3, fused=True))
param_scheduler = dict(type="CosineAnnealingLR", by_epoch=False)
default_hooks = dict(
    checkpoint=dict(by_epoch=False, interval=1000), logger=dict(log_metric_by_epoch=False)
)
