# How the paper trains a suspect from scratch: Adam with cosine decay, batch 512, random affine
# and flips. The data is a folder per class, under train/ and test/.
_base_ = ["runtime.py", "cifar10.py"]

data_preprocessor = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375])
train_dataloader = dict(
    batch_size=512,
    num_workers=8,
    dataset=dict(
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="RandomNearestAffine", degrees=10, shift=0.15, shear=0.1, zoom=0.3),
            dict(type="RandomFlip", prob=0.5),
            dict(type="PackInputs"),
        ]
    ),
)
train_cfg = dict(by_epoch=True, max_epochs=100, val_interval=10)
optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-3))
param_scheduler = dict(type="CosineAnnealingLR")
