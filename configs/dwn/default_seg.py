# The default preset for segmentation, on images under 96 pixels a side. For photos the runner
# goes on from this file to default_seg_photos.py.
_base_ = "../_base_/dwn.py"

views = dict(reference=64, crop=32, overview=32)
head = dict(
    type="AutoencoderHead",
    widths=(16, 32, 48, 48),
    strides=(2, 2, 2, 1),
    decoder_widths=(32,),
    dropout=0.05,
)
model = dict(
    type="DWN",
    task="seg",
    num_marks=20,
    loss_weights=dict(task=1, mark=1),
    hider=dict(
        type="TileHider",
        cells=8,
        cell_size=1,
        band=(0.24, 0.51),
        gain_exponent=0.25,
        grey_share=0.5,
    ),
    task_head=head,
    mark_head=head,
    distortions=[dict(type="RandomWarp", share=0.25)],
)
# Marks are as strong as the PSNR allows if they cover `marked_area` of an image. Where they cover
# more, or the SSIM is the tighter limit, they are weakened.
marking = dict(psnr=36, marked_area=0.5)
train_dataloader = dict(batch_size=48)
probes = dict(
    queries=200,
    controls=(20, 40),
    mean_image_rounds=0,
    amplifications=(1.5, 2, 3),
    mosaic=(1, 1),
    short_side=512,
)
# default_cls.py explains these.
twins = dict(
    least=100,
    class_marks=4500,
    most=600,
    candidates=1,
    side=64,
    detail=0.75,
    colour_detail=0.25,
    colour_weight=1,
    background_gain=0.33,  # The residual there, against that on objects.
    ssim_share=1,
    steps=8,
    smallest_crop=0.8,
    backbone="resnet18.tv_in1k",
    pretrained=dict(sides=(64,), stages=(1, 2), grid=3, weight=1, hardness=0, ridge=0.2, spread=2),
    task_head=dict(stages=(1, 2, 3), grid=3, weight=1, hardness=0, ridge=0.05, spread=2),
    queries=1800,
    leading_queries=0,
    amplifications=(1, 1.5, 2, 1),  # Scores read best at 1 and masks at 2. More drowns both.
)
