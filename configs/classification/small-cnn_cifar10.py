# Four convolutions: a suspect that two CPU cores train in a few minutes.
_base_ = ["../_base_/runtime.py", "../_base_/cifar10.py"]

model = dict(
    type="ImageClassifier",
    backbone=dict(type="PlainCNN", widths=(16, 32, 48, 64), strides=(1, 2, 2, 2)),
    neck=dict(type="GlobalAveragePooling"),
    head=dict(type="LinearClsHead", num_classes=10, in_channels=64),
)
train_cfg = dict(by_epoch=True, max_epochs=8, val_interval=8)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=1e-2, weight_decay=0.02))
param_scheduler = dict(type="OneCycleLR", eta_max=1e-2, pct_start=0.15, by_epoch=False)
