import numpy as np
import pytest
import torch
from PIL import Image
from timm.data import ImageDataset, create_loader
from torchvision.datasets import ImageFolder, VOCSegmentation
from torchvision.io import decode_image
from torchvision.transforms import ToTensor

from tests.support import picture, quick_fit, save, write_voc
from ubias_mm import MarkedDataset, UbiasError, mark


@pytest.mark.parametrize("options", [{}, dict(loader=decode_image)])
def test_it_gives_the_release(shapes, key, marked_shapes, options):
    wrapped = MarkedDataset(ImageFolder(shapes / "train", **options), key.path)
    released = ImageFolder(marked_shapes / "train", **options)
    for (image, label), (expected, truth) in zip(wrapped, released, strict=True):
        assert type(image) is type(expected) and np.array_equal(image, expected) and label == truth


def test_timm_puts_its_transform_after_the_mark(shapes, key, marked_shapes):
    options = dict(input_size=32, batch_size=120, use_prefetcher=False, num_workers=1)
    wrapped, released = (
        next(iter(create_loader(dataset, **options)))[0]
        for dataset in (
            MarkedDataset(ImageDataset(str(shapes / "train")), key),
            ImageDataset(str(marked_shapes / "train")),
        )
    )
    assert torch.equal(wrapped, released)


def test_a_photo_on_its_side_is_marked_on_its_side(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    for number in range(4):
        save(
            tmp_path / f"data/{'ab'[number % 2]}/{number}.png", picture(number, (32, 48)), exif=exif
        )
    key = quick_fit(tmp_path / "data", tmp_path / "key", rate=1)
    mark(tmp_path / "data", tmp_path / "out", key)
    wrapped = MarkedDataset(ImageFolder(tmp_path / "data"), key)
    for (image, _), (expected, _) in zip(wrapped, ImageFolder(tmp_path / "out"), strict=True):
        assert np.array_equal(image, expected)


def test_masks_pass_through(tmp_path):
    key = quick_fit(write_voc(tmp_path / "VOCdevkit/VOC2012"), tmp_path / "key", split="train")
    plain = VOCSegmentation(tmp_path)
    wrapped = MarkedDataset(plain, key, transforms=lambda *both: tuple(map(np.asarray, both)))
    same = [
        list(map(np.array_equal, *items, strict=True)) for items in zip(wrapped, plain, strict=True)
    ]
    assert np.sum(same, axis=0).tolist() == [6, 12]


def test_a_transform_inside_it_is_an_error(shapes, key):
    with pytest.raises(UbiasError, match="Take the transform off"):
        MarkedDataset(ImageFolder(shapes / "train", ToTensor()), key)[0]
    with pytest.raises(UbiasError, match="no transform of its own"):
        MarkedDataset(ImageFolder(shapes / "train", lambda image: image.rotate(90)), key)[0]
