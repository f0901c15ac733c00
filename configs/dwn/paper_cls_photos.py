# The same on photos, at ImageNet's usual size.
_base_ = "paper_cls.py"

views = dict(reference=224, crop=224, overview=224)
train_dataloader = dict(batch_size=32)
