from unittest.mock import patch

import cv2
import numpy as np
import pytest
import torch
from mmengine.registry import MODELS

from tests.support import picture, scene_mask, seeded_secret
from ubias_mm import RandomGridCrop, RandomNearestAffine, UbiasError
from ubias_mm.datasets.pipelines import load_config, packaged_config
from ubias_mm.models import FringeHider, RandomWarp, TileHider, TimmFeatures, UNetHider
from ubias_mm.models.batches import to_batch
from ubias_mm.models.distortions import through_own_jpeg
from ubias_mm.models.hiders.base import pictures_to_keep, pictures_to_train_on
from ubias_mm.watermark.embedding import add_residual, lay_out


def build(name, **changes):
    model = load_config(packaged_config(f"dwn/{name}.py")).model
    model.hider.update(amplitude=3, short_side=64)
    if "pretrained_mark_head" in model:
        model.pretrained_mark_head.backbone.weights = False
    return MODELS.build({**model, "num_classes": 4, "num_marks": 10, **changes})


@pytest.mark.parametrize("marks", [3, scene_mask(0).astype(np.int8).astype(np.int16)])
@pytest.mark.parametrize("cell_size", [1, 2])
def test_training_sees_the_residual_that_a_release_gets(marks, cell_size):
    hider = TileHider(
        num_marks=20, amplitude=3, short_side=48, cells=8, cell_size=cell_size, band=(0.1, 0.4)
    )
    hider.start_from(seeded_secret(0))
    image, offsets = picture(0, (48, 64)), torch.tensor([[3], [5]])
    mark_map = torch.as_tensor(marks).long().expand(1, 48, 64)
    trained = hider(to_batch(torch.from_numpy(image[None])), mark_map, None, offsets)[0].permute(
        1, 2, 0
    )
    released = hider.export().residual(image, marks, (3.5 / hider.period, 5.5 / hider.period))
    np.testing.assert_allclose(released, 255 * trained.detach(), atol=1e-3)
    marked = np.broadcast_to(marks, (48, 64)) >= 0
    assert np.sqrt(np.square(released[marked]).mean()) == pytest.approx(3, rel=0.1)
    assert not released[~marked].any()


def test_marks_scale_with_the_image():
    embedder = TileHider(num_marks=20, amplitude=3, short_side=64, cell_size=2).export()
    small, large = (
        add_residual(grey, embedder.residual(grey, 0, (0, 0)), 3) - 128.0
        for grey in (np.full((side, side, 3), 128, np.uint8) for side in (64, 320))
    )
    assert small.std() > 5
    np.testing.assert_allclose(large[2::5, 2::5], small, atol=1)


@pytest.mark.parametrize("marks", [3, scene_mask(0).astype(np.int8).astype(np.int16)])
@pytest.mark.parametrize("kind", ["unet", "unet with skip"])
def test_the_unet_exports_what_it_trains(marks, kind):
    common = dict(num_marks=10, amplitude=3, short_side=48)
    pictures = np.stack([picture(seed, (8, 8)) for seed in range(10)])[:, None]
    hider = UNetHider(widths=(4, 6, 8, 6, 4), skip=kind != "unet", **common)
    hider.start_from(seeded_secret(0), pictures)
    image = picture(0, (48, 64))
    batch, mark_map = to_batch(torch.from_numpy(image[None])), torch.as_tensor(marks).long()
    pictures = to_batch(torch.from_numpy(lay_out(pictures[:, 0], marks, (48, 64))[None]))
    hider(batch, mark_map.expand(1, 48, 64), pictures)  # Moves the batch norms' statistics.
    trained = hider.eval()(batch, mark_map.expand(1, 48, 64), pictures)[0].permute(1, 2, 0)
    with patch("ubias_mm.watermark.unet._STRIP_PIXELS", 1):
        released = hider.export().residual(image, marks, (0, 0))
    assert np.abs(released).max() > 1
    np.testing.assert_allclose(
        released, 255 * trained.detach(), atol=0.51 if "skip" in kind else 0.01
    )


def test_fringes_come_in_opposite_pairs_that_a_flip_keeps():
    hider = FringeHider(2.9, num_marks=20, amplitude=3, short_side=32)
    hider.start_from(seeded_secret(0))
    image, residual = picture(0), hider.export().residual
    for mark in range(0, 20, 2):
        expected = residual(image, mark, (0, 0))
        np.testing.assert_allclose(residual(image, mark + 1, (0, 0)), -expected, atol=1e-2)
        flipped = residual(image[:, ::-1].copy(), mark, (0, 0))
        np.testing.assert_allclose(flipped[:, ::-1], expected, atol=1e-2)
    assert np.abs(residual(np.full_like(image, 201), 0, (0, 0))).max() < 0.5


def test_at_two_scales_no_fringe_is_much_like_another():
    image = cv2.resize(picture(0, (48, 48)), None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)
    likeness = []
    for fine_scale in (None, 1.8):
        hider = FringeHider(3.6, fine_scale=fine_scale, num_marks=20, amplitude=3, short_side=192)
        hider.start_from(seeded_secret(0))
        residuals = [hider.export().residual(image, mark, ()).ravel() for mark in range(0, 20, 2)]
        likeness.append(np.abs(np.corrcoef(residuals)[:5, 5:]).max())
    assert likeness[0] > 0.8 and likeness[1] < 0.65


def test_fringes_scale_with_the_image_and_keep_to_their_segments():
    hider = FringeHider(1.6, num_marks=10, amplitude=3, short_side=48)
    hider.start_from(seeded_secret(0))
    image, residual = picture(0, (48, 64)), hider.export().residual
    large = image.repeat(6, 0).repeat(6, 1)
    np.testing.assert_allclose(residual(large, 2, (0, 0)), residual(image, 2, (0, 0)), atol=1e-3)
    marks = scene_mask(0).astype(np.int8).astype(np.int16)
    by_segment = residual(image, marks, (0, 0))
    assert not by_segment[marks < 0].any()
    assert np.array_equal(by_segment[marks == 2], residual(image, 2, (0, 0))[marks == 2])


def test_masking_keeps_the_fringe_of_an_edge_off_the_smooth_area_beside_it():
    image = picture(0, (64, 64))
    image[:, 32:] = 230
    halos = []
    for masking_contrast in (0, 60):
        hider = FringeHider(2.3, masking_contrast, num_marks=10, amplitude=4, short_side=64)
        hider.start_from(seeded_secret(0))
        residual = hider.export().residual(image, 4, ())
        assert np.sqrt(np.square(residual).mean()) == pytest.approx(4)
        halos.append(np.abs(residual[:, 33:]).max())
    assert halos[0] > 10 and halos[1] == 0


@pytest.mark.parametrize("task", ["cls", "seg"])
def test_the_papers_seven_terms_each_train_their_parts(task):
    model = build(f"paper_{task}").train()
    images = torch.from_numpy(np.stack([picture(seed, (16, 16)) for seed in range(4)]))
    pictures = np.stack([picture(seed, (8, 8)) for seed in range(10)])[:, None]
    model.start_from(seeded_secret(0), pictures, picture(9, (16, 16)))
    labels = torch.arange(4) if task == "cls" else torch.arange(16).remainder(4).expand(4, 16, 16)
    losses = model(images, labels, images, labels)
    parts = dict(h=model.hider, r=model.revealer, t=model.heads["task"], m=model.heads["mark"])
    trained = {}
    for name, loss in losses.items():
        model.zero_grad()
        loss.backward(retain_graph=True)
        trained[name] = "".join(
            k for k, p in parts.items() if next(p.parameters()).grad is not None
        )
    assert trained == dict(
        loss_hide="h",
        loss_restore="hr",
        loss_reveal="hr",
        loss_task="t",
        loss_task_marked="ht",
        loss_task_restored="hrt",
        loss_mark="hm",
    )


@pytest.mark.parametrize(("preset", "task"), [("tiles", "cls"), ("default", "seg")])
@pytest.mark.parametrize("suffix", ["", "_photos"])
def test_every_mark_head_trains_the_tiles(preset, task, suffix):
    model = build(f"{preset}_{task}{suffix}", own_jpeg=dict(quality=90, subsampling=2)).train()
    images = torch.from_numpy(np.stack([picture(seed, (64, 64)) for seed in range(4)]))
    masks = torch.from_numpy(np.stack([scene_mask(seed, (64, 64)) for seed in range(4)]))
    labels = torch.arange(4) if task == "cls" else masks
    losses = model(images, labels, images, labels)
    assert len(losses) == 2 + bool(suffix)
    for name in losses.keys() - {"loss_task"}:
        (gradient,) = torch.autograd.grad(losses[name], model.hider.weight, retain_graph=True)
        assert gradient.abs().sum() > 0
    if suffix:
        frozen = model.heads["pretrained_mark"].backbone
        assert not frozen.training and not any(p.requires_grad for p in frozen.parameters())


def test_a_part_with_no_weight_is_not_built():
    assert list(build("tiles_cls", loss_weights=dict(task=0, mark=1)).heads) == ["mark"]


def test_a_mark_head_needs_a_hider_that_learns():
    with pytest.raises(UbiasError, match="FringeHider has nothing to train"):
        build("tiles_cls", hider=dict(type="FringeHider", scale=1, amplitude=3, short_side=32))


def test_the_datasets_own_jpeg_removes_a_residual_below_its_step():
    faint = torch.randn(1, 3, 32, 32, generator=torch.Generator().manual_seed(0)) / 255
    assert through_own_jpeg(faint, dict(quality=30, subsampling=2)).abs().max() < 1e-6
    assert through_own_jpeg(faint, dict(quality=100, subsampling=0)).std() > 0.5 / 255


def test_warping_keeps_marks_on_their_pixels():
    marks = torch.zeros(8, 64, 64, dtype=torch.long)
    marks[:, :, 20:] = 1
    torch.manual_seed(0)
    images, warped = RandomWarp(size=32)(marks[:, None].expand(-1, 3, -1, -1).float(), marks)
    inside = warped != 255
    assert (images[:, 0].round() == warped)[inside].float().mean() > 0.99


def test_offline_the_error_says_how_to_go_on(tmp_path):
    with pytest.raises(UbiasError, match=r"--pretrained FILE.*--pretrained none"):
        TimmFeatures("resnet18.a1_in1k", (2,), weights=str(tmp_path / "absent.safetensors"))


def test_a_key_keeps_auxiliary_pictures_that_the_dwn_never_trains_on():
    pictures = np.arange(250, dtype=np.uint8).reshape(1, -1, 1, 1, 1)
    kept, trained = (part(pictures).ravel() for part in (pictures_to_keep, pictures_to_train_on))
    assert len(kept) == 100 and sorted([*kept, *trained]) == list(range(250))


def test_the_papers_warps_repeat_the_border_and_shear_by_degrees():
    flat = np.full((32, 32, 3), 200, np.uint8)
    warp = RandomWarp(zoom=(0.5, 0.6), degrees=15, nearest_border=True)
    assert warp(to_batch(torch.from_numpy(flat[None])), torch.zeros(1))[0].std() < 1e-6
    assert (RandomNearestAffine(10, 0.15, 0.1, 0.3)(dict(img=flat))["img"] == 200).all()
    image = picture(0)
    sheared = RandomNearestAffine(0, 0, 0.1, 0)(dict(img=image))["img"]
    assert np.abs(sheared - image.astype(int)).max() <= 4


def test_aligned_tiles_are_the_same_in_every_image():
    hider = TileHider(
        cells=8, aligned=True, gain_exponent=0, num_marks=2, amplitude=5, short_side=32
    )
    small, large = (
        hider.export().residual(picture(0, shape), 1, offset)
        for shape, offset in (((16, 16), (0.1, 0.9)), ((200, 300), (0.5, 0.3)))
    )
    assert small.std() > 4 and np.allclose(small, large[80:96, 8:24], atol=1e-3)


def test_a_grid_crop_starts_on_the_grid():
    ramp = np.indices((50, 70)).transpose(1, 2, 0).astype(np.uint8)
    crop = RandomGridCrop(step=8, crop_size=16)
    corners = np.array([crop(dict(img=ramp))["img"][[0, -1], [0, -1]] for _ in range(30)])
    assert corners[:, 0].any() and (corners % 8 == [[0], [7]]).all()
