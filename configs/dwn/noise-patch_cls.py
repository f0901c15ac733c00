# The paper's first way to add a bias: faint Gaussian noise, at a place of its own for each class.
_base_ = "../_base_/paper.py"

model = dict(hider=dict(type="NoisePatchHider", level=0.01))
probes = dict(amplifications=(2, 4))
