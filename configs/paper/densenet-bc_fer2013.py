_base_ = "../_base_/paper_densenet.py"

model = dict(head=dict(num_classes=7))
data_preprocessor = dict(num_classes=7)
train_dataloader = dict(dataset=dict(data_root="data/fer2013"))
val_dataloader = test_dataloader = dict(dataset=dict(data_root="data/fer2013"))
