# Blended (Chen et al., 2017), with a pattern for each class. It changes labels: experiments only.
_base_ = "../_base_/paper.py"

model = dict(hider=dict(type="BlendedHider", opacity=0.05))
