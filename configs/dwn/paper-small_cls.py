# The paper's DWN, cut down to minutes on a CPU: narrow networks, a short schedule, and a hider
# that predicts the residual.
_base_ = "paper_cls.py"

views = dict(reference=48, crop=48, overview=48)
widths = (8, 16, 16, 16, 8)
head = dict(widths=(16, 16, 32, 32, 32), strides=(2, 1, 2, 1, 1))
model = dict(
    loss_weights=dict(hide=12),  # At 20 these networks end well under the paper's distortion.
    hider=dict(widths=widths, skip=True),
    revealer=dict(widths=widths),
    task_head=head,
    mark_head=head,
)
train_dataloader = dict(batch_size=32, num_workers=0)
train_cfg = dict(max_iters=1200)
optim_wrapper = dict(optimizer=dict(lr=3e-3))
param_scheduler = dict(_delete_=True, type="CosineAnnealingLR", by_epoch=False)
