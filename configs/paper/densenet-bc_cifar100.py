_base_ = "../_base_/paper_densenet.py"

model = dict(head=dict(num_classes=100))
data_preprocessor = dict(num_classes=100)
train_dataloader = dict(dataset=dict(data_root="data/cifar100"))
val_dataloader = test_dataloader = dict(dataset=dict(data_root="data/cifar100"))
