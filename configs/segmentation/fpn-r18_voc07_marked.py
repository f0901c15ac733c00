_base_ = "fpn-r18_voc07.py"

_base_.train_dataloader.dataset.pipeline.insert(2, dict(type="EmbedSegWatermark", key="voc07.key"))
custom_hooks = [dict(type="WatermarkVerificationHook", key="voc07.key")]
