# MobileNetV2 from scratch. Images are enlarged, since it divides the side by 32.
_base_ = "paper_suspect.py"

for loader in (_base_.train_dataloader, _base_.val_dataloader, _base_.test_dataloader):
    loader.dataset.pipeline.insert(-1, dict(type="Resize", scale=128))
del loader
model = dict(
    type="ImageClassifier",
    backbone=dict(type="MobileNetV2"),
    neck=dict(type="GlobalAveragePooling"),
    head=dict(type="LinearClsHead", num_classes=10, in_channels=1280),
)
