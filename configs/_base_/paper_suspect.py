# How the paper trains a suspect from scratch: Adam with cosine decay, batch 512, random affine
# and flips. The data is a folder per class, under train/ and test/.
_base_ = ["runtime.py", "cifar10.py"]

data_preprocessor = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375])
affine = dict(degrees=10, translate=(0.15, 0.15), scale=(0.7, 1.3), shear=5.7)
train_dataloader = dict(
    batch_size=512,
    num_workers=8,
    dataset=dict(
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="NumpyToPIL"),
            dict(type="torchvision/RandomAffine", interpolation="bilinear", **affine),
            dict(type="PILToNumpy"),
            dict(type="RandomFlip", prob=0.5),
            dict(type="PackInputs"),
        ]
    ),
)
train_cfg = dict(by_epoch=True, max_epochs=100, val_interval=10)
optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-3))
param_scheduler = dict(type="CosineAnnealingLR")
