# mmpretrain's own ResNet-18 recipe, reading CIFAR-10 from a folder per class.
_base_ = "mmpretrain::resnet/resnet18_8xb16_cifar10.py"


def read_folders(dataset, split):
    dataset.update(type="CustomDataset", data_root="data/cifar10", data_prefix=split)
    dataset.pop("split")
    dataset.pipeline.insert(0, dict(type="LoadImageFromFile"))


read_folders(_base_.train_dataloader.dataset, "train")
read_folders(_base_.val_dataloader.dataset, "test")
read_folders(_base_.test_dataloader.dataset, "test")
del read_folders
data_preprocessor = dict(to_rgb=True)  # Files are loaded as BGR.
