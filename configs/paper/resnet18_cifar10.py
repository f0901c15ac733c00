_base_ = "../_base_/paper_suspect.py"

model = dict(
    type="ImageClassifier",
    backbone=dict(type="ResNet_CIFAR", depth=18),
    neck=dict(type="GlobalAveragePooling"),
    head=dict(type="LinearClsHead", num_classes=10, in_channels=512),
)
