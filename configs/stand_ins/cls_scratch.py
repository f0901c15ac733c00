_base_ = "../_base_/stand_in.py"

default_scope = "mmpretrain"
short_side = 48
model = dict(
    type="ImageClassifier",
    data_preprocessor=_base_.normalisation,
    backbone=dict(type="PlainCNN", widths=(16, 32, 48, 64), strides=(1, 2, 2, 2)),
    neck=dict(type="GlobalAveragePooling"),
    head=dict(type="LinearClsHead", in_channels=64),
)
val_evaluator = dict(type="Accuracy")
