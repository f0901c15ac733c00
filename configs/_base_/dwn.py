# What every DWN config shares. DWNRunner fills in the None values from the data.
_base_ = "runtime.py"

runner_type = "DWNRunner"
data = None  # As `ubias fit` takes it.
split = None
task = None
columns = dict(image=None, labels=None, mask=None)  # Of a table or of parquet shards.
pretrained = None  # A local copy of the pretrained weights, or "none".
key = None  # The file to write.
extend = None  # An earlier release's key.

# The sets whose classes are the marks, how many of the classes, and the pictures' side.
auxiliary = dict(sets=None, classes=None, side=None)

# pairing="by_label" is the paper's, and makes a key for experiments only.
marking = dict(rate=None, psnr=None, ssim=None, selection="hardest", pairing="random")
# Without a `twins` entry, as in dwn/default_cls.py, a key has class marks alone.

train_dataloader = dict(
    batch_size=64,
    sampler=dict(type="InfiniteSampler", shuffle=True),
    collate_fn=dict(type="default_collate"),
)
train_cfg = dict(type="IterBasedTrainLoop", max_iters=1000)
optim_wrapper = dict(optimizer=dict(type="Adam", lr=3e-3))
param_scheduler = dict(type="CosineAnnealingLR", by_epoch=False, eta_min_ratio=0.05)
custom_hooks = [dict(type="AmplitudeAnnealHook", start=5, share=0.6)]
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=250))
log_processor = dict(by_epoch=False)
