# The default preset for classification, on grey images under 96 pixels a side.
_base_ = "default_cls.py"

# In brightness a fringe sharpens, softens or shifts the edges. It has no quiet colour to hide in,
# so it must be strong, and it stays where the contrast covers it.
model = dict(hider=dict(scale=0.9))
marking = dict(psnr=28, ssim=0.977)
twins = dict(ssim_share=0.85)
