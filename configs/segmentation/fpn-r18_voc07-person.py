# Person against the rest. tools/benchmarks/derived_data.py writes the binary masks.
_base_ = "fpn-r18_voc07.py"

binary = dict(
    type="BaseSegDataset",
    metainfo=dict(classes=("background", "person"), palette=[[0, 0, 0], [192, 128, 128]]),
    data_root="data/voc07-person",
)
model = dict(decode_head=dict(num_classes=2))
train_cfg = dict(max_iters=700, val_interval=700)
train_dataloader = dict(dataset=binary)
val_dataloader = dict(dataset=binary)
test_dataloader = dict(dataset=binary)
