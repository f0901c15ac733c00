_base_ = "cls_scratch.py"

short_side = 128
model = dict(backbone=dict(widths=(32, 48, 48, 64, 64), strides=(2, 2, 2, 2, 1)))
train_dataloader = dict(batch_size=32)
