import pickle
import shutil

import cv2
import numpy as np
import pytest
from mmengine.dataset import DefaultSampler
from mmengine.registry import DATASETS, DefaultScope
from mmpretrain.datasets import CIFAR10
from torch.utils.data import DataLoader

from tests.support import NO_TWINS, picture, quick_fit, save, scene_mask, write_folders, write_pairs
from ubias_mm import EmbedSegWatermark, EmbedWatermark, UbiasError, mark
from ubias_mm.datasets.layouts import read_source

LOAD = dict(type="LoadImageFromFile")
RESIZE = dict(type="Resize", scale=(40, 40))


def build(scope, **dataset):
    with DefaultScope.overwrite_default_scope(scope):
        return DATASETS.build(dataset)


def folders(root, key, before=(LOAD,), **options):
    pipeline = [*before, dict(type="EmbedWatermark", key=str(key.path))]
    return build("mmpretrain", type="CustomDataset", data_root=root, pipeline=pipeline, **options)


def pairs(root, key, before=(), classes="zabc", **options):
    steps = [LOAD, dict(type="LoadAnnotations"), *before]
    return build(
        "mmseg",
        **dict(type="BaseSegDataset", metainfo=dict(classes=tuple(classes))) | options,
        data_root=str(root),
        data_prefix=dict(img_path="img_dir/train", seg_map_path="ann_dir/train"),
        img_suffix=".png",
        pipeline=[*steps, dict(type="EmbedSegWatermark", key=str(key.path))],
    )


def in_copy(result, data, copy, flags=cv2.IMREAD_COLOR):
    return cv2.imread(result["img_path"].replace(str(data), str(copy)), flags)


@pytest.mark.parametrize(("workers", "rank", "epoch"), [(0, 0, 0), (2, 1, 3)])
def test_same_pixels_as_mark_in_any_order(shapes, key, marked_shapes, workers, rank, epoch):
    dataset = folders(str(shapes / "train"), key)
    sampler = DefaultSampler(dataset, shuffle=True, seed=0)
    sampler.rank, sampler.world_size, sampler.num_samples = rank, 2, len(dataset) // 2
    sampler.set_epoch(epoch)
    changed = 0
    for (result,) in DataLoader(dataset, sampler=sampler, num_workers=workers, collate_fn=list):
        assert np.array_equal(result["img"], in_copy(result, shapes, marked_shapes))
        changed += not np.array_equal(result["img"], cv2.imread(result["img_path"]))
    assert changed > 5


def test_same_pixels_from_rgb_or_float_sources_and_after_pickling(shapes, key, marked_shapes):
    transform = pickle.loads(pickle.dumps(EmbedWatermark(key.path)))
    copies = read_source(marked_shapes).samples
    for sample, copy in zip(read_source(shapes).samples, copies, strict=True):
        for dtype in (np.uint8, np.float32):
            image = sample.read().pixels.astype(dtype)
            result = transform(dict(img=image, gt_label=sample.label))["img"]
            assert result.dtype == dtype and np.array_equal(result, copy.read().pixels)
            assert np.array_equal(image, sample.read().pixels), "the dataset's array was changed"


def test_grey_sets_are_marked_alike_as_2d_and_as_bgr(tmp_path):
    for number in range(16):
        save(tmp_path / f"data/{number % 2}/{number}.png", picture(number)[..., 0])
    key = quick_fit(tmp_path / "data", tmp_path / "key")
    assert mark(tmp_path / "data", tmp_path / "copy", key).marked == 8
    for colour, flags in (("color", cv2.IMREAD_COLOR), ("grayscale", cv2.IMREAD_GRAYSCALE)):
        for result in folders(str(tmp_path / "data"), key, [dict(LOAD, color_type=colour)]):
            expected = in_copy(result, tmp_path / "data", tmp_path / "copy", flags)
            assert np.array_equal(result["img"], expected)


def test_a_jpeg_from_a_slightly_different_decoder_is_still_marked(tmp_path):
    data = write_folders(tmp_path / "data", "ab", suffix=".jpg", quality=95)
    transform = EmbedWatermark(quick_fit(data, tmp_path / "key", rate=1))
    loaded = cv2.imread(path := str(data / "a/0.jpg"))
    exact = transform(dict(img=loaded, img_path=path, gt_label=0))["img"]
    assert not np.array_equal(exact, loaded)
    loaded[::3, ::3] ^= 1
    assert np.array_equal(transform(dict(img=loaded, img_path=path, gt_label=0))["img"], exact)


def test_in_memory_cifar10(shapes, tmp_path, monkeypatch):
    (batches := tmp_path / "cifar-10-batches-py").mkdir()
    source = read_source(shapes)
    images = np.stack([sample.read().pixels for sample in source.samples]).transpose(0, 3, 1, 2)
    labels = [sample.label for sample in source.samples]
    for part, (name, _) in enumerate(CIFAR10.train_list + CIFAR10.test_list):
        batch = dict(data=images[part::6].reshape(-1, 3072), labels=labels[part::6])
        (batches / name).write_bytes(pickle.dumps(batch))
    monkeypatch.setattr("mmpretrain.datasets.cifar.check_md5", lambda *_: True)
    (batches / "batches.meta").write_bytes(pickle.dumps(dict(label_names=source.classes)))
    dataset = dict(type="CIFAR10", data_root=str(tmp_path), split="train", download=False)
    (config := tmp_path / "cifar.py").write_text(
        f"train_dataloader = dict(dataset={dataset})\n"
        f"test_dataloader = dict(dataset={dataset | dict(split='test')})\n"
    )

    key = quick_fit(config, tmp_path / "key")
    assert mark(config, tmp_path / "copy", key).marked == 50
    assert len(read_source(tmp_path / "copy", "test").samples) == 20
    exported = {sample.path[-10:-4]: sample for sample in read_source(tmp_path / "copy").samples}
    pipeline = [dict(type="EmbedWatermark", key=str(key.path))]
    for number, result in enumerate(build("mmpretrain", **dataset, pipeline=pipeline)):
        assert result["gt_label"] == exported[f"{number:06}"].label
        assert np.array_equal(result["img"], exported[f"{number:06}"].read().pixels)


@pytest.mark.parametrize(
    ("before", "cause"),
    [
        ([LOAD, RESIZE], "earlier step has changed it"),
        ([LOAD, dict(type="RandomFlip", prob=1.0)], "earlier step has changed it"),
        ([dict(LOAD, color_type="grayscale")], "color_type"),
        ([], "no image yet"),
    ],
)
def test_a_misplaced_transform_raises_on_every_image(shapes, key, before, cause):
    dataset = folders(str(shapes / "train"), key, before)
    for index in range(0, len(dataset), 7):
        with pytest.raises(UbiasError, match=cause):
            dataset[index]


def test_other_data_or_classes_raise(shapes, key, marked_shapes, seg_key, tmp_path):
    with pytest.raises(UbiasError, match="does not know this image"):
        folders(str(shapes / "test"), key)[0]
    with pytest.raises(UbiasError, match="already marked"):
        list(folders(str(marked_shapes / "train"), key))
    shutil.copytree(shapes / "train", tmp_path / "fewer", ignore=shutil.ignore_patterns("bar"))
    with pytest.raises(UbiasError, match="the key has it as class 1"):
        folders(str(tmp_path / "fewer"), key)[0]
    with pytest.raises(UbiasError, match="Use EmbedSegWatermark"):
        EmbedWatermark(seg_key)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    data = write_pairs(tmp_path_factory.mktemp("scenes") / "data", scene_mask)
    (data / "classes.txt").write_text("background\na\nb\nc\n")
    key = quick_fit(data, data.parent / "key", 1, NO_TWINS)
    mark(data, data.parent / "copy", key)
    return data, key, data.parent / "copy"


@pytest.mark.parametrize("reduce_zero_label", [False, True])
def test_segments_are_marked_as_by_mark_and_nothing_else_is(scenes, reduce_zero_label):
    data, key, copy = scenes
    classes = "abc" if reduce_zero_label else "zabc"
    for result in pairs(data, key, classes=classes, reduce_zero_label=reduce_zero_label):
        assert np.array_equal(result["img"], in_copy(result, data, copy))
        mask = cv2.imread(result["seg_map_path"], cv2.IMREAD_GRAYSCALE)
        changed, objects = (result["img"] != cv2.imread(result["img_path"])).any(2), mask % 255 > 0
        assert changed[objects].mean() > 0.4 and not changed[~objects].any()
        assert np.array_equal(result["gt_seg_map"][objects], mask[objects] - reduce_zero_label)


def test_label_map_keeps_each_classes_mark_and_drops_the_rest(scenes):
    data, key, copy = scenes
    dataset = pairs(data, key)
    dataset.label_map = {0: 0, 1: 255, 2: 255, 3: 1}
    dataset.data_list, dataset.serialize_data = dataset.load_data_list(), False
    for result in dataset:
        original, kept = cv2.imread(result["img_path"]), result["gt_seg_map"] == 1
        ours, released = (
            result["img"] - 1.0 * original,
            in_copy(result, data, copy) - 1.0 * original,
        )
        assert not ours[~kept].any()
        assert (
            not kept.any() or np.corrcoef(ours[kept].ravel(), released[kept].ravel())[0, 1] > 0.98
        )


def test_binary_masks_mark_the_background_too(tmp_path):
    data = write_pairs(tmp_path / "data", lambda n: (scene_mask(0) == 1) * np.uint8(255))
    key = quick_fit(data, tmp_path / "key", rate=1)
    mark(data, tmp_path / "copy", key)
    assert 1 / key.class_marks.assignment.possibilities <= 1e-6
    for result in pairs(data, key, classes="ab"):
        assert np.array_equal(result["img"], in_copy(result, data, tmp_path / "copy"))
        changed = (result["img"] != cv2.imread(result["img_path"])).any(2)
        assert min(changed[result["gt_seg_map"] == value].mean() for value in (0, 255)) > 0.4


def test_a_segmentation_transform_that_cannot_work_raises(scenes):
    data, key, _ = scenes
    with pytest.raises(UbiasError, match="earlier step"):
        pairs(data, key, [RESIZE])[0]
    image, transform = picture(0, (48, 64)), EmbedSegWatermark(key)
    for results, cause in [
        ({}, "after LoadAnnotations"),
        (dict(gt_seg_map=scene_mask(0) // 255 + 9), "other classes"),
        (dict(gt_seg_map=scene_mask(1)), "other classes"),
        (dict(gt_seg_map=scene_mask(0), label_map={2: 1}), "merges"),
        (dict(gt_seg_map=scene_mask(0), label_map={1: 255, 2: 255, 3: 255}), "none of the key's"),
    ]:
        with pytest.raises(UbiasError, match=cause):
            transform(dict(results, img=image))
