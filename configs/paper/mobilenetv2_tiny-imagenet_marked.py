_base_ = "mobilenetv2_tiny-imagenet.py"

key = "tiny-imagenet-paper.key"
_base_.train_dataloader.dataset.pipeline.insert(1, dict(type="EmbedWatermark", key=key))
custom_hooks = [dict(type="WatermarkVerificationHook", key=key, test_images=1000)]
