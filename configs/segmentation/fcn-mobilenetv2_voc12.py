# The paper's suspect: a MobileNetV2 backbone from scratch, Adam at 1e-3 with decay, batch 60.
# The paper gives no decoder, crop size or length of training, so those are ours.
_base_ = ["../_base_/runtime.py", "../_base_/voc.py"]

model = dict(
    type="EncoderDecoder",
    backbone=dict(
        type="MobileNetV2",
        strides=(1, 2, 2, 2, 1, 1, 1),
        dilations=(1, 1, 1, 1, 1, 2, 2),
        out_indices=(4, 6),
    ),
    decode_head=dict(
        type="FCNHead", in_channels=320, channels=256, num_classes=21, norm_cfg=dict(type="BN")
    ),
    test_cfg=dict(mode="whole"),
)
train_cfg = dict(type="IterBasedTrainLoop", max_iters=20_000, val_interval=2000)
optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-3))
param_scheduler = dict(type="CosineAnnealingLR", by_epoch=False)
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=2000))
