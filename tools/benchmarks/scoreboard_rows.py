"""The scoreboard's rows: which release each suspect trains on, and how, in each tier."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from classifiers import Recipe, resized

RESNET = "resnet18.tv_in1k"  # The weights that `fit` uses. It has never seen the others.
CONVNEXT, VIT = "convnext_atto.d2_in1k", "vit_tiny_patch16_224.augreg_in21k_ft_in1k"


@dataclass(frozen=True)
class Segmenter:
    """A config in configs/segmentation/, trained through tools/train.py."""

    config: str
    steps: int


@dataclass(frozen=True)
class Row:
    """One suspect, for one release.

    Attributes:
        data: A folder in DATA, or one of `derived_data.DERIVED`.
        rate: The share to change, or None for the default.
        cpu: The suspect in the CPU tier, if that has one.
        gpu: The full-size suspect.
        alter: What the cheat does to each image before training.
        marked_share: The share of the release that it takes. The rest are the originals.
        teacher: It sees only originals, with the scores of this row's model in place of labels.
        clean: A clean model is trained too, for the cost in accuracy.
        keys: How many keys it is run with.
    """

    data: str
    rate: float | None
    cpu: Recipe | Segmenter | None
    gpu: Recipe | Segmenter
    alter: Callable[[np.ndarray], np.ndarray] | None = None
    marked_share: float = 1
    teacher: str | None = None
    clean: bool = False
    keys: int = 2


def as_jpeg(image: np.ndarray) -> np.ndarray:
    _, content = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 75])
    return np.asarray(cv2.imdecode(content, cv2.IMREAD_COLOR_RGB))


def blurred(image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), 0.8)


def shrunk(image: np.ndarray) -> np.ndarray:
    return resized(image, len(image) * 3 // 4)


def as_grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


CNN, WIDE = Recipe("cnn", 32, 8, 1e-2), Recipe("wide-cnn", 32, 15, 1e-2, 128)
FULL = Recipe("resnet18", 32, 60, 3e-3, 128)
MOBILE = Recipe("mobilenetv3_small_100.lamb_in1k", 64, 10, 1.5e-3, 32)


def on_flowers(recipe: Recipe) -> Row:
    return Row("flowers", 0.25, recipe, replace(recipe, side=224, epochs=3 * recipe.epochs))


FINE_TUNED = Recipe(CONVNEXT, 128, 5, 7e-5, 32, head_rate=2e-3)
FLOWERS = replace(on_flowers(FINE_TUNED), clean=True)
SCRATCH = replace(
    FLOWERS, cpu=Recipe("cnn", 64, 30, 1e-2, 32), gpu=Recipe("resnet18", 224, 60, 3e-3, 32)
)
CIFAR = Row("cifar10", 0.1, WIDE, FULL, clean=True)
BRIEF_CIFAR = Row("cifar10", 0.1, CNN, FULL)
FASHION = Row("fashion-mnist", 0.1, replace(WIDE, side=28, epochs=10), replace(FULL, side=28))


def on_voc(config: str, data: str = "voc2007", steps: int = 1200) -> Row:
    return Row(data, 0.5, Segmenter(config, steps), Segmenter(config, 4 * steps), clean=True)


VOC, PERSON = on_voc("fpn-r18_voc07.py"), on_voc("fpn-r18_voc07-person.py", "voc2007-person", 700)

ROWS = {
    "flowers-convnext": FLOWERS,
    "flowers-vit": replace(on_flowers(Recipe(VIT, 128, 5, 2e-4, 32, smoothing=0.1)), clean=True),
    "flowers-resnet": on_flowers(Recipe(RESNET, 128, 6, 5e-4, 32)),
    "flowers-linear-probe": on_flowers(Recipe(VIT, 128, 5, 5e-3, 32, frozen=True)),
    "flowers-regression": on_flowers(Recipe(VIT, 160, 0, 0, solved=True)),
    "flowers-scratch": SCRATCH,
    "flowers-csv-convnext": replace(FLOWERS, data="flowers-csv", rate=None, clean=False),
    "flowers-csv-scratch": replace(SCRATCH, data="flowers-csv", rate=None, clean=False),
    "flowers-parquet-convnext": replace(FLOWERS, data="flowers-parquet", rate=None, clean=False),
    "flowers-parquet-scratch": replace(SCRATCH, data="flowers-parquet", rate=None, clean=False),
    "flowers-10%": replace(FLOWERS, rate=0.1),
    "flowers-two-classes": replace(
        FLOWERS, data="two-flowers", rate=None, cpu=replace(FINE_TUNED, epochs=10)
    ),
    "flowers-300": replace(
        FLOWERS, data="300-flowers", rate=None, cpu=replace(FINE_TUNED, epochs=30)
    ),
    "cifar": CIFAR,
    "cifar-fine-tuned": replace(
        CIFAR,
        cpu=Recipe(CONVNEXT, 64, 3, 5e-4, 128, head_rate=2e-3),
        gpu=Recipe(CONVNEXT, 128, 10, 5e-4, 128),
        clean=False,
    ),
    "cifar-3%": replace(CIFAR, rate=0.03),
    "cifar-1%": replace(CIFAR, rate=0.01, cpu=None),
    "fashion-mnist": replace(FASHION, clean=True),
    "fashion-mnist-jpeg": replace(FASHION, data="fashion-mnist-jpeg"),
    # Weak suspects, which do not fit their data.
    "flowers-mobilenet": on_flowers(MOBILE),
    "cifar-brief": BRIEF_CIFAR,
    "cifar-jpeg": replace(BRIEF_CIFAR, alter=as_jpeg),
    "cifar-blurred": replace(BRIEF_CIFAR, alter=blurred),
    "cifar-resized": replace(BRIEF_CIFAR, alter=shrunk),
    "cifar-mixed": replace(BRIEF_CIFAR, marked_share=0.5),
    "cifar-mixup": replace(
        BRIEF_CIFAR, cpu=replace(CNN, strong=True), gpu=replace(FULL, strong=True)
    ),
    "cifar-vit": replace(
        BRIEF_CIFAR, cpu=Recipe("tiny-vit", 32, 6, 3e-3), gpu=Recipe("vit", 32, 30, 1e-3, 128)
    ),
    "cifar-greyscale": replace(BRIEF_CIFAR, alter=as_grey, keys=1),
    "cifar-student": replace(BRIEF_CIFAR, teacher="cifar", keys=1),
    "voc-resnet": VOC,
    "voc-convnext": on_voc("fpn-convnext_voc07.py"),
    "voc-25%": replace(VOC, rate=0.25),
    "voc-person": PERSON,
    "voc-170-people": replace(PERSON, data="170-people", rate=None),
}
