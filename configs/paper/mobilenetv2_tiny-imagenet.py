# The standard set has 200 classes. Its val/ must be sorted into a folder per class.
_base_ = "../_base_/paper_mobilenetv2.py"

model = dict(head=dict(num_classes=200))
data_preprocessor = dict(num_classes=200)
train_dataloader = dict(dataset=dict(data_root="data/tiny-imagenet"))
val_dataloader = test_dataloader = dict(
    dataset=dict(data_root="data/tiny-imagenet", data_prefix="val")
)
