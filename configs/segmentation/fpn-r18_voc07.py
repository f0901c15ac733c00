# An ImageNet ResNet-18 with an FPN, fine-tuned on VOC 2007: small enough for two CPU cores.
_base_ = ["../_base_/runtime.py", "../_base_/voc.py"]

model = dict(
    type="EncoderDecoder",
    data_preprocessor={**_base_.data_preprocessor, "size": (160, 160)},
    backbone=dict(type="TimmFeatures", name="resnet18.tv_in1k", out_indices=(2, 3, 4)),
    neck=dict(type="FPN", in_channels=[128, 256, 512], out_channels=64, num_outs=3),
    decode_head=dict(
        type="FPNHead",
        in_channels=[64, 64, 64],
        in_index=[0, 1, 2],
        feature_strides=[8, 16, 32],
        channels=64,
        num_classes=21,
        norm_cfg=dict(type="BN"),
    ),
    test_cfg=dict(mode="whole"),
)
data_preprocessor = None
train_dataloader = dict(
    batch_size=8,
    num_workers=0,
    dataset=dict(
        data_root="data/VOCdevkit/VOC2007",
        ann_file="ImageSets/Segmentation/trainval.txt",
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="LoadAnnotations"),
            dict(type="RandomResize", scale=(768, 192), ratio_range=(0.8, 1.25), keep_ratio=True),
            dict(type="RandomCrop", crop_size=(160, 160), cat_max_ratio=0.75),
            dict(type="RandomFlip", prob=0.5),
            dict(type="PackSegInputs"),
        ],
    ),
)
val_dataloader = dict(
    dataset=dict(
        data_root="data/VOCdevkit/VOC2007",
        ann_file="ImageSets/Segmentation/test.txt",
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="Resize", scale=(768, 192), keep_ratio=True),
            dict(type="LoadAnnotations"),
            dict(type="PackSegInputs"),
        ],
    )
)
test_dataloader = val_dataloader
train_cfg = dict(type="IterBasedTrainLoop", max_iters=1200, val_interval=1200)
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=2e-3, weight_decay=0.01, fused=True),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, end=100, by_epoch=False),
    dict(type="CosineAnnealingLR", begin=100, by_epoch=False),
]
default_hooks = dict(
    checkpoint=dict(by_epoch=False, interval=400), logger=dict(log_metric_by_epoch=False)
)
