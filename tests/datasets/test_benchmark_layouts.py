"""Cityscapes and ADE20K as they are downloaded, and the formats that are refused by name."""

import numpy as np
import pytest
from mmengine.registry import DefaultScope
from mmseg.datasets import ADE20KDataset, CityscapesDataset
from torchvision.datasets import Cityscapes

from tests.support import Simulated, cheating_answer, picture, quick_fit, save, scene_mask, snapshot
from ubias_mm import UbiasError, mark, verify
from ubias_mm.datasets.layouts import read_source


def loaded(kind, root, *steps, **options):
    pipeline = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations"), *steps]
    with DefaultScope.overwrite_default_scope("mmseg"):
        dataset = kind(data_root=str(root), pipeline=pipeline, **options)
        return np.stack([dataset[number]["img"] for number in range(len(dataset))])


def fit_mark_and_verify(data, tmp_path):
    key = quick_fit(data, tmp_path / "key")
    assert not mark(data, tmp_path / "out", key).left_out
    assert verify(key, model=Simulated(cheating_answer)).verdict == "detected"
    return key, {name for name, _ in snapshot(tmp_path / "out").items() - snapshot(data).items()}


def test_cityscapes_has_its_own_ids(tmp_path):
    data, train_ids = tmp_path / "data", {label.id: label.train_id for label in Cityscapes.classes}
    for number in range(42):
        stem = f"{'train' if number < 40 else 'val'}/ulm/ulm_{number:06}_000019"
        ids = np.uint8([7, 24, 26, 33, *[4] * 252])[scene_mask(number)]
        ids[0, :34] = range(34)
        save(data / f"leftImg8bit/{stem}_leftImg8bit.png", picture(number, (48, 64)))
        for kind, mask in dict(labelIds=ids, color=np.dstack([ids] * 3) * 7).items():
            save(data / f"gtFine/{stem}_gtFine_{kind}.png", mask)
    source = read_source(data)
    assert source.labels(source.samples[0])[0, :34].tolist() == [train_ids[n] for n in range(34)]
    key, changed = fit_mark_and_verify(data, tmp_path)
    assert len(changed) == 20 and all(name.startswith("leftImg8bit/train") for name in changed)

    released = Cityscapes(str(tmp_path / "out"), target_type="semantic")
    for sample in source.samples:  # As mmseg's converter does.
        save(data / sample.mask.replace("labelIds", "labelTrainIds"), source.labels(sample))
    prefix = dict(img_path="leftImg8bit/train", seg_map_path="gtFine/train")
    embed = dict(type="EmbedSegWatermark", key=key.path)
    marked = loaded(CityscapesDataset, data, embed, data_prefix=prefix)[..., ::-1]
    assert {image.tobytes() for image in marked} == {image.tobytes() for image, _ in released}


def test_ade20k_ignores_its_zero(tmp_path):
    home = tmp_path / "data/ADEChallengeData2016"
    for number in range(12):
        name = f"training/ADE_train_{number:08}"
        save(home / f"images/{name}.jpg", picture(number, (48, 64)), quality=95)
        save(
            home / f"annotations/{name}.png",
            np.uint8([1, 2, 3, 150, *[0] * 252])[scene_mask(number)],
        )
    key, changed = fit_mark_and_verify(home.parent, tmp_path)
    assert (key.classes[0], key.label_table[0], key.label_table[150]) == ("wall", 255, 149)
    prefix = dict(img_path="images/training", seg_map_path="annotations/training")
    before, after = (
        loaded(ADE20KDataset, root / home.name, data_prefix=prefix)
        for root in (home.parent, tmp_path / "out")
    )
    assert (before != after).any((1, 2, 3)).sum() == len(changed) == 6


@pytest.mark.parametrize(
    ("kind", "name", "text"),
    [
        ("COCO's", "train/_annotations.coco.json", '{"annotations": [{"bbox": [1, 2, 3, 4]}]}'),
        (
            "COCO's",
            "annotations/instances_train2017.json",
            '{"categories": [{"supercategory": 1}]}',
        ),
        ("YOLO's", "train/0.txt", "3 0.5 0.25 0.1 0.1"),
        ("YOLO's", "data.yaml", "train: train\nnames: [cat]"),
        ("a WebDataset", "pets-train-000001.tar", ""),
        ("ADE20K's full", "train/ADE_train_1_seg.png", ""),
    ],
)
def test_an_unsupported_format_is_named_with_what_is_supported(tmp_path, kind, name, text):
    save(tmp_path / "train/0.jpg", picture(0))
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text)
    with pytest.raises(UbiasError, match=f"this is {kind}.*Supported are"):
        read_source(tmp_path)
