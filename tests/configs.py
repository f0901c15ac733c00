"""Stock mm configs, pointed at small data, with the lines that the manual adds."""


def stock_cifar_config(folder, data, key):
    (path := folder / "stock_cifar.py").write_text(f"""
_base_ = "ubias_mm::classification/resnet18_cifar10.py"

small = dict(num_workers=0, persistent_workers=False, batch_size=20)
small["dataset"] = dict(data_root="{data}")
train_dataloader, val_dataloader, test_dataloader = small, small, small
model = dict(backbone=dict(stem_channels=8, base_channels=8), head=dict(in_channels=64))
train_cfg = dict(max_epochs=1)

custom_imports = dict(imports=["ubias_mm"])
_base_.train_dataloader.dataset.pipeline.insert(1, dict(type="EmbedWatermark", key="{key.path}"))
custom_hooks = [dict(type="WatermarkVerificationHook", key="{key.path}")]
""")
    return path


def stock_voc_config(folder, data, key, mode, parts=(0, 1)):
    inserts = "\n".join(
        f"_base_.train_dataloader.dataset.datasets[{part}].pipeline.insert(2, embed)"
        for part in parts
    )
    (path := folder / "stock_voc.py").write_text(f"""
_base_ = "mmseg::fcn/fcn_r50-d8_4xb4-20k_voc12aug-512x512.py"

for part in _base_.train_dataloader.dataset.datasets:
    part.data_root = "{data}"
    part.pipeline[2].scale = (128, 48)
    part.pipeline[3].crop_size = part.pipeline[6].size = (32, 32)
for loader in (_base_.val_dataloader, _base_.test_dataloader):
    loader.dataset.data_root = "{data}"
    loader.dataset.pipeline[1].scale = (128, 40)
for loader in (_base_.train_dataloader, _base_.val_dataloader, _base_.test_dataloader):
    loader.update(num_workers=0, persistent_workers=False)
del part, loader
model = dict(
    pretrained=None,
    data_preprocessor=dict(size=(32, 32)),
    backbone=dict(depth=18, stem_channels=8, base_channels=8),
    decode_head=dict(in_channels=64, channels=8),
    auxiliary_head=dict(in_channels=32, channels=8),
    test_cfg=dict(mode="{mode}", crop_size=(40, 40), stride=(20, 20)),
)
train_cfg = dict(max_iters=2, val_interval=2)

custom_imports = dict(imports=["ubias_mm"])
embed = dict(type="EmbedSegWatermark", key="{key.path}")
{inserts}
custom_hooks = [dict(type="WatermarkVerificationHook", key="{key.path}")]
""")
    return path
