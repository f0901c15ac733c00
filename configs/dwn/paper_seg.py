# The paper's DWN for segmentation: 8x8 auxiliary pictures tiled over each segment, pixel for
# pixel, and autoencoders as heads. It needs a GPU; paper-small_seg.py does not.
_base_ = "paper_cls.py"

auxiliary = dict(sets=["fashion-mnist", "mnist"], side=8)  # A mark for each of 20 classes.
views = dict(reference=384, crop=64, overview=64)
head = dict(type="AutoencoderHead", decoder_widths=(64, 32))
model = dict(task="seg", task_head=head, mark_head=head)
train_dataloader = dict(batch_size=128)
probes = dict(queries=200, controls=(20, 40), mean_image_rounds=0, mosaic=(2, 3), short_side=512)
