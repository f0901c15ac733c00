# paper_seg.py, cut down as paper-small_cls.py is.
_base_ = "paper-small_cls.py"

auxiliary = dict(sets=["fashion-mnist", "mnist"], side=8)
views = dict(reference=384, crop=32, overview=32)
head = dict(type="AutoencoderHead", decoder_widths=(16,))
model = dict(task="seg", task_head=head, mark_head=head)
train_cfg = dict(max_iters=800)
probes = dict(queries=200, controls=(20, 40), mean_image_rounds=0, mosaic=(2, 3), short_side=512)
