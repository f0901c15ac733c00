# The default preset for classification, on colour images under 96 pixels a side. For other
# images the runner goes on from this file to the variant that suits them.
_base_ = "../_base_/dwn.py"

# Images are shrunk to a short side of `reference`. A trained hider sees crops of them, and the
# task head an overview of the whole image.
views = dict(reference=64, crop=32, overview=32)
model = dict(
    type="DWN",
    task="cls",
    num_marks=None,
    loss_weights=dict(task=1),
    hider=dict(type="FringeHider", scale=2.9),
    task_head=dict(type="ClassifierHead", widths=(16, 32, 32, 64, 64), strides=(1, 2, 1, 2, 1)),
)
train_cfg = dict(max_iters=1500)
probes = dict(
    queries=500,
    controls=(40, 100),  # Four a class, within these bounds.
    mean_image_rounds=2,
    amplifications=(3, 4, 5),
    mosaic=(1, 1),
    short_side=256,
    # A faded carrier that stands on its head leaves a suspect little but the mark to go on.
    # Fringes act with its edges, so its contrast is raised.
    carriers=dict(saturation=0.15, contrast=1.5, upside_down=True),
    opposite_weight=0.5,
    # Each carrier is the one of this many that the task head is least sure of.
    candidates=50,
    # The share of the task head's own score for a mark and class that is taken off a suspect's.
    handicap_weight=0.6,
)
