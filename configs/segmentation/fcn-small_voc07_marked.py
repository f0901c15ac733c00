# Its key comes from configs/dwn/paper-tiles_seg.py.
_base_ = "fcn-small_voc07.py"

key = "voc07-paper.key"
_base_.train_dataloader.dataset.pipeline.insert(2, dict(type="EmbedSegWatermark", key=key))
custom_hooks = [dict(type="WatermarkVerificationHook", key=key)]
