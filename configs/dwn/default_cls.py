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
    mean_image_rounds=0,  # Fringes follow an image's edges, and the mean image has none.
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
twins = dict(
    # The first `least` changed images get twins, the next get class marks, and the rest get twins,
    # up to `most`. Class marks always keep a tenth.
    least=270,
    class_marks=1300,
    most=1750,
    candidates=12,  # Each is the hardest of about this many images, in a large dataset.
    # Twins are made on the image squeezed to a square of this side at most. Their brightness and
    # their colour vary over a grid with this many cells a pixel.
    side=64,
    detail=0.75,
    colour_detail=0.25,
    colour_weight=1,
    ssim_share=1,  # How much of the allowed loss of SSIM they use.
    steps=8,
    smallest_crop=0.85,
    # The networks that must see them as different, and in which of their stages. A twin transfers
    # to suspects that are like one of them.
    backbone="resnet18.tv_in1k",
    pretrained=dict(sides=(64,), stages=(1, 2, 3), weight=1, hardness=0.4, ridge=0.2, spread=2),
    task_head=dict(stages=(1, 2, 3), weight=1, hardness=0.1, ridge=0.05, spread=3),
    queries=3500,
    leading_queries=0,  # Asked before the class marks, which matters with --queries.
    amplifications=(1.5, 2, 1, 1),  # For each round of probes. Every second one is mirrored.
)
# What the variants for photos change.
photo_twins = dict(
    alone=750,  # Up to this many changed images, all get twins: class marks would have too few.
    least=750,
    class_marks=750,
    side=160,
    detail=0.5,
    ssim_share=0.93,
    steps=16,
    smallest_crop=0.7,
    pretrained=dict(
        sides=(96, 128), stages=(2, 3), weight=1.5, hardness=0.3, stealth=2, softness=0.5
    ),
    task_head=dict(weight=0.5, hardness=0.25),
    leading_queries=460,
    amplifications=(1, 2, 2, 1),
)
