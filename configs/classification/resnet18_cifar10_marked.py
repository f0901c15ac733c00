_base_ = "resnet18_cifar10.py"

custom_imports = dict(imports=["ubias_mm"])
_base_.train_dataloader.dataset.pipeline.insert(1, dict(type="EmbedWatermark", key="cifar10.key"))
custom_hooks = [dict(type="WatermarkVerificationHook", key="cifar10.key")]
