# How the paper fine-tunes other architectures on CIFAR-10: 35 epochs of SGD with warm-up, label
# smoothing and Mixup. The input size, the batch and the rates are our choices.
_base_ = "paper_pretrained.py"

model = dict(
    loss=dict(type="LabelSmoothLoss", label_smooth_val=0.1, mode="original"),
    train_cfg=dict(augments=dict(type="Mixup", alpha=0.2)),
)
train_cfg = dict(max_epochs=35, val_interval=5)
optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.01, momentum=0.9, weight_decay=1e-4))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, end=3, convert_to_iter_based=True),
    dict(type="CosineAnnealingLR", begin=3),
]
