# The same on ConvNeXt-Atto, a backbone that `fit` never uses.
_base_ = "fpn-r18_voc07.py"

model = dict(
    backbone=dict(name="convnext_atto.d2_in1k", out_indices=(1, 2, 3)),
    neck=dict(in_channels=[80, 160, 320]),
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.075))))
