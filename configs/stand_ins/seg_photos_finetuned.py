_base_ = "seg_photos_scratch.py"

model = dict(
    backbone=dict(_delete_=True, type="TimmFeatures", name="resnet18.a1_in1k", out_indices=(3,)),
    decode_head=dict(in_channels=256, channels=128),
)
train_dataloader = dict(batch_size=8)
param_scheduler = dict(eta_max=1e-3)
