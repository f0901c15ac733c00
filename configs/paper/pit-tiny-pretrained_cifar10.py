_base_ = "../_base_/paper_finetuning.py"

model = dict(model_name="pit_ti_224")
