_base_ = "seg_scratch.py"

short_side = 192
crop = 128
model = dict(backbone=dict(widths=(16, 32, 48, 48, 48), strides=(2, 2, 2, 2, 1)))
train_dataloader = dict(batch_size=16)
