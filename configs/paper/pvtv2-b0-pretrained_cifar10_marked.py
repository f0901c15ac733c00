_base_ = "pvtv2-b0-pretrained_cifar10.py"

key = "cifar10-paper.key"
_base_.train_dataloader.dataset.pipeline.insert(1, dict(type="EmbedWatermark", key=key))
custom_hooks = [dict(type="WatermarkVerificationHook", key=key, test_images=1000)]
