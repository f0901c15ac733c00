# CIFAR-10 as a folder per class. To train on a marked copy, override
# train_dataloader.dataset.data_root.
default_scope = "mmpretrain"
data_preprocessor = dict(
    num_classes=10, mean=[125.3, 123.0, 113.9], std=[63.0, 62.1, 66.7], to_rgb=True
)
train_dataloader = dict(
    batch_size=128,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(
        type="CustomDataset",
        data_root="data/cifar10",
        data_prefix="train",
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="RandomCrop", crop_size=32, padding=4),
            dict(type="RandomFlip", prob=0.5),
            dict(type="PackInputs"),
        ],
    ),
    collate_fn=dict(type="default_collate"),
)
val_dataloader = dict(
    batch_size=128,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="CustomDataset",
        data_root="data/cifar10",
        data_prefix="test",
        pipeline=[dict(type="LoadImageFromFile"), dict(type="PackInputs")],
    ),
    collate_fn=dict(type="default_collate"),
)
test_dataloader = val_dataloader
val_evaluator = test_evaluator = dict(type="Accuracy")
val_cfg = dict()
test_cfg = dict()
