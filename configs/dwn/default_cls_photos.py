# The default preset for classification, on colour photos.
_base_ = "default_cls.py"

model = dict(hider=dict(scale=2.3, masking_contrast=60))
marking = dict(psnr=36, ssim=0.984)
train_cfg = dict(max_iters=600)
# Some classes are known by their colour, and a suspect never gives them to a faded carrier.
probes = dict(amplifications=(1, 1.5, 2, 3), carriers=None, opposite_weight=0)
