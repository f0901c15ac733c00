# A suspect for the paper's rule on two CPU cores. As in the paper it trains from scratch, and it
# sees the images at about their own size, so 8x8 tiles reach it.
_base_ = ["../_base_/runtime.py", "../_base_/voc.py"]

model = dict(
    type="EncoderDecoder",
    data_preprocessor={**_base_.data_preprocessor, "size": (128, 128)},
    backbone=dict(type="PlainCNN", widths=(32, 64, 96, 128, 128), strides=(2, 2, 2, 2, 1)),
    decode_head=dict(
        type="FCNHead",
        in_channels=128,
        channels=128,
        num_convs=1,
        concat_input=False,
        num_classes=21,
        norm_cfg=dict(type="BN"),
    ),
    test_cfg=dict(mode="whole"),
)
data_preprocessor = None
voc07 = dict(data_root="data/VOCdevkit/VOC2007")
train_dataloader = dict(
    batch_size=16,
    num_workers=0,
    dataset=dict(ann_file="ImageSets/Segmentation/trainval.txt", **voc07),
)
_base_.train_dataloader.dataset.pipeline[2].scale = (1024, 375)
_base_.train_dataloader.dataset.pipeline[3].crop_size = (128, 128)
val_dataloader = dict(dataset=dict(ann_file="ImageSets/Segmentation/test.txt", **voc07))
_base_.val_dataloader.dataset.pipeline[1].scale = (1024, 375)
test_dataloader = val_dataloader
train_cfg = dict(type="IterBasedTrainLoop", max_iters=3000, val_interval=1000)
optim_wrapper = dict(optimizer=dict(type="Adam", lr=2e-3, fused=True))
param_scheduler = dict(type="CosineAnnealingLR", by_epoch=False)
default_hooks = dict(
    checkpoint=dict(by_epoch=False, interval=1000), logger=dict(log_metric_by_epoch=False)
)
