# A timm model with its ImageNet weights, at its usual input size.
_base_ = "paper_suspect.py"

for loader in (_base_.train_dataloader, _base_.val_dataloader, _base_.test_dataloader):
    loader.dataset.pipeline.insert(-1, dict(type="Resize", scale=224))
del loader
model = dict(type="TimmClassifier", pretrained=True, num_classes=10)
train_dataloader = dict(batch_size=128)
