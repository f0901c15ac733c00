_base_ = "../_base_/paper_pretrained.py"

model = dict(model_name="mobilenetv2_100")
