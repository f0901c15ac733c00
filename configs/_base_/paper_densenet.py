# DenseNet-BC with 100 layers and a growth rate of 12. The paper gives no size.
_base_ = "paper_suspect.py"

# mmpretrain's stem divides the side by four, so the dense blocks work at 32 pixels.
for loader in (_base_.train_dataloader, _base_.val_dataloader, _base_.test_dataloader):
    loader.dataset.pipeline.insert(-1, dict(type="Resize", scale=128))
del loader
model = dict(
    type="ImageClassifier",
    backbone=dict(type="DenseNet", arch=dict(growth_rate=12, depths=[16] * 3, init_channels=24)),
    neck=dict(type="GlobalAveragePooling"),
    head=dict(type="LinearClsHead", in_channels=342),
)
train_dataloader = dict(batch_size=128)
