_base_ = "../_base_/paper_densenet.py"

model = dict(head=dict(num_classes=10))
train_dataloader = dict(dataset=dict(data_root="data/fashion-mnist"))
val_dataloader = test_dataloader = dict(dataset=dict(data_root="data/fashion-mnist"))
