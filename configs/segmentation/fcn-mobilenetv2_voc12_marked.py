_base_ = "fcn-mobilenetv2_voc12.py"

_base_.train_dataloader.dataset.pipeline.insert(2, dict(type="EmbedSegWatermark", key="voc12.key"))
custom_hooks = [dict(type="WatermarkVerificationHook", key="voc12.key")]
