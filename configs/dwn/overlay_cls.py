# The paper's second way: an auxiliary picture laid over the image. The opacity is our choice.
_base_ = "../_base_/paper.py"

auxiliary = dict(sets=["fashion-mnist"])
model = dict(hider=dict(type="OverlayHider", opacity=0.2))
