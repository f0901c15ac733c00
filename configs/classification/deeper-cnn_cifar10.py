# Five convolutions that see the whole image, as the paper's marks need, and cost little more than
# small-cnn_cifar10.py's four.
_base_ = "small-cnn_cifar10.py"

model = dict(
    backbone=dict(widths=(24, 48, 64, 96, 96), strides=(2, 2, 1, 2, 1)), head=dict(in_channels=96)
)
train_cfg = dict(max_epochs=10, val_interval=10)
