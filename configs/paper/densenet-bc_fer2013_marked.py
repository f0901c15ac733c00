_base_ = "densenet-bc_fer2013.py"

key = "fer2013-paper.key"
_base_.train_dataloader.dataset.pipeline.insert(1, dict(type="EmbedWatermark", key=key))
custom_hooks = [dict(type="WatermarkVerificationHook", key=key, test_images=1000)]
