_base_ = "../_base_/paper_finetuning.py"

model = dict(model_name="pvt_v2_b0")
