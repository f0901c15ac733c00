_base_ = "../_base_/paper_mobilenetv2.py"

train_cfg = dict(max_epochs=300)
