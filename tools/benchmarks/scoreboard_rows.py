"""The scoreboard's rows: which release each suspect trains on, and how, in each tier."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from classifiers import Recipe, resized

RESNET = "resnet18.a1_in1k"


@dataclass(frozen=True)
class Segmenter:
    """A config in configs/segmentation/, trained through tools/train.py."""

    config: str
    steps: int


@dataclass(frozen=True)
class Row:
    """One suspect, for one release.

    Attributes:
        data: A folder in DATA, or "cat-dog" for those classes of CIFAR-10.
        cpu: The suspect in the CPU tier, if that has one.
        gpu: The full-size suspect.
        alter: What the cheat does to each image before training.
        marked_share: The share of the release that it takes. The rest are the originals.
        teacher: It sees only originals, with the scores of this row's model in place of labels.
        clean: A clean model is trained too, for the cost in accuracy.
        pixel_accuracy: Its goal includes the paper's threshold on `watermark/mPixelAcc`.
        keys: How many keys it is run with.
    """

    data: str
    rate: float
    cpu: Recipe | Segmenter | None
    gpu: Recipe | Segmenter
    alter: Callable[[np.ndarray], np.ndarray] | None = None
    marked_share: float = 1
    teacher: str | None = None
    clean: bool = False
    pixel_accuracy: bool = False
    keys: int = 3


def as_jpeg(image: np.ndarray) -> np.ndarray:
    _, content = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 75])
    return np.asarray(cv2.imdecode(content, cv2.IMREAD_COLOR_RGB))


def blurred(image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), 0.8)


def shrunk(image: np.ndarray) -> np.ndarray:
    return resized(image, len(image) * 3 // 4)


def as_grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


CNN, FULL = Recipe("cnn", 32, 8, 1e-2), Recipe("resnet18", 32, 60, 3e-3, 128)
FINE_TUNED = Recipe(RESNET, 224, 15, 1e-3, 32)
MOBILE = Recipe("mobilenetv3_small_100.lamb_in1k", 64, 10, 1.5e-3, 32)
FPN, UPERNET = "fpn-r18_voc07.py", "upernet-mobilenetv3_voc07.py"
CIFAR = Row("cifar10", 0.1, CNN, FULL)
FLOWERS = Row("flowers", 0.25, Recipe(RESNET, 64, 3, 1e-3, 32), FINE_TUNED)
VOC = Row("voc2007", 0.25, Segmenter(FPN, 1400), Segmenter(FPN, 5000), clean=True)

ROWS = {
    "flowers-scratch": replace(
        FLOWERS,
        cpu=Recipe("cnn", 64, 30, 1e-2, 32),
        gpu=Recipe("resnet18", 224, 60, 3e-3, 32),
        clean=True,
    ),
    "voc-fpn": VOC,
    "flowers-resnet": FLOWERS,
    "flowers-mobilenet": replace(FLOWERS, cpu=MOBILE, gpu=replace(MOBILE, side=224, epochs=15)),
    "cifar-jpeg": replace(CIFAR, alter=as_jpeg),
    "voc-upernet": replace(VOC, cpu=Segmenter(UPERNET, 1400), gpu=Segmenter(UPERNET, 5000)),
    "cifar-5%": replace(CIFAR, rate=0.05, clean=True),
    "cifar-1%": replace(CIFAR, rate=0.01, cpu=None, clean=True),
    "voc-50%": replace(VOC, rate=0.5, pixel_accuracy=True),
    "cifar-vit": replace(
        CIFAR, cpu=Recipe("tiny-vit", 32, 6, 3e-3), gpu=Recipe("vit", 32, 30, 1e-3, 128)
    ),
    "cifar-fine-tuned": replace(
        CIFAR, cpu=Recipe(RESNET, 32, 1, 3e-3, 128), gpu=replace(FINE_TUNED, side=128, batch=128)
    ),
    "cifar-mixup": replace(CIFAR, cpu=replace(CNN, strong=True), gpu=replace(FULL, strong=True)),
    "cifar-blurred": replace(CIFAR, alter=blurred),
    "cifar-resized": replace(CIFAR, alter=shrunk),
    "cifar-mixed": replace(CIFAR, marked_share=0.5),
    "cat-dog": Row("cat-dog", 0.25, replace(CNN, epochs=12), FULL, clean=True),
    "fashion-mnist": Row(
        "fashion-mnist", 0.1, replace(CNN, side=28, epochs=6), replace(FULL, side=28), clean=True
    ),
    # These have no goal.
    "cifar-greyscale": replace(CIFAR, alter=as_grey, keys=1),
    "cifar-student": replace(CIFAR, rate=0.05, teacher="cifar-5%", keys=1),
    "flowers-linear-probe": replace(
        FLOWERS,
        cpu=Recipe(RESNET, 64, 3, 1e-2, 32, frozen=True),
        gpu=replace(FINE_TUNED, rate=1e-2, frozen=True),
        keys=1,
    ),
}
