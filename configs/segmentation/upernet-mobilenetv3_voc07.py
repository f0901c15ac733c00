# An ImageNet MobileNetV3 with UPerNet's head, fine-tuned as fpn-r18_voc07.py is.
_base_ = "fpn-r18_voc07.py"

model = dict(
    backbone=dict(name="mobilenetv3_large_100.ra_in1k", out_indices=(2, 3, 4)),
    neck=None,
    decode_head=dict(
        _delete_=True,
        type="UPerHead",
        in_channels=[40, 112, 960],
        in_index=[0, 1, 2],
        pool_scales=(1, 2),
        channels=64,
        num_classes=21,
        norm_cfg=dict(type="BN"),
    ),
)
