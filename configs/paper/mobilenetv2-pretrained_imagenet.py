# Its val/ must be sorted into a folder per class. The schedule is our choice.
_base_ = "../_base_/paper_suspect.py"

_base_.train_dataloader.dataset.pipeline[1:2] = [dict(type="RandomResizedCrop", scale=224)]
for loader in (_base_.val_dataloader, _base_.test_dataloader):
    loader.dataset.pipeline[1:1] = [
        dict(type="ResizeEdge", scale=256),
        dict(type="CenterCrop", crop_size=224),
    ]
del loader
model = dict(type="TimmClassifier", model_name="mobilenetv2_100", pretrained=True, num_classes=1000)
data_preprocessor = dict(num_classes=1000)
train_dataloader = dict(batch_size=256, dataset=dict(data_root="data/imagenet"))
val_dataloader = test_dataloader = dict(dataset=dict(data_root="data/imagenet", data_prefix="val"))
train_cfg = dict(max_epochs=10, val_interval=1)
optim_wrapper = dict(optimizer=dict(lr=1e-4))
