# What the suspects of `ubias demo` and `ubias rehearse` share. StandIn supplies the data, the
# number of classes and the number of steps. Images come as RGB.
_base_ = "runtime.py"

normalisation = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375])
train_dataloader = dict(batch_size=64, sampler=dict(type="InfiniteSampler", shuffle=True))
val_dataloader = dict(batch_size=64, sampler=dict(type="DefaultSampler", shuffle=False))
train_cfg = dict(type="IterBasedTrainLoop")
val_cfg = dict()
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=1e-2, weight_decay=0.02))
param_scheduler = dict(type="OneCycleLR", eta_max=1e-2, pct_start=0.15, by_epoch=False)
