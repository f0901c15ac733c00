# BadNets (Gu et al., 2017), with a trigger for each class. It changes labels: experiments only.
_base_ = "../_base_/paper.py"

model = dict(hider=dict(type="BadNetsHider", share=0.25))
