# The paper's DWN for classification, at full size. It needs a GPU; paper-small_cls.py does not.
_base_ = "../_base_/paper.py"

auxiliary = dict(sets=["fashion-mnist"])
head = dict(
    type="ClassifierHead", widths=(32, 64, 64, 128, 128), strides=(1, 2, 1, 2, 1), dropout=0.2
)
model = dict(
    loss_weights=dict(
        hide=20, restore=1, reveal=1, task=0.03, task_marked=0.03, task_restored=0.03, mark=5
    ),
    hider=dict(type="UNetHider"),
    revealer=dict(type="UNetRevealer"),
    task_head=head,
    mark_head=head,
    mark_input="residual",
    augmentations=[
        dict(
            type="RandomWarp",
            degrees=15,
            shift=0.1,
            shear=0.2,
            zoom=(0.7, 1.3),
            size=1024,
            nearest_border=True,
        )
    ],
)
probes = dict(amplifications=(2, 4))
# The paper trains for 100 epochs of CIFAR-10 at 1e-4, from weights that were already trained.
# Here as many steps at 1e-3 come first, to stand in for those.
train_dataloader = dict(batch_size=512, num_workers=2)
train_cfg = dict(max_iters=19_600)
optim_wrapper = dict(optimizer=dict(lr=1e-3))
param_scheduler = dict(_delete_=True, type="MultiStepLR", by_epoch=False, milestones=[9800])
