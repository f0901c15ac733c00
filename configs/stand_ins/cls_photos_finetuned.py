_base_ = "cls_photos_scratch.py"

model = dict(
    backbone=dict(_delete_=True, type="TimmFeatures", name="resnet18.a1_in1k", out_indices=(4,)),
    head=dict(in_channels=512),
)
train_dataloader = dict(batch_size=16)
param_scheduler = dict(eta_max=1e-3)
