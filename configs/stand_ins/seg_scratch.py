_base_ = "../_base_/stand_in.py"

default_scope = "mmseg"
short_side = 64
crop = 32
model = dict(
    type="EncoderDecoder",
    data_preprocessor=dict(type="SegDataPreProcessor", size_divisor=4, **_base_.normalisation),
    backbone=dict(type="PlainCNN", widths=(48, 48, 48), strides=(2, 2, 1)),
    decode_head=dict(
        type="FCNHead",
        in_channels=48,
        channels=48,
        num_convs=1,
        concat_input=False,
        dropout_ratio=0,
        norm_cfg=dict(type="BN"),
    ),
    test_cfg=dict(mode="whole"),
)
train_dataloader = dict(batch_size=24)
val_dataloader = dict(batch_size=1)
val_evaluator = dict(type="IoUMetric")
