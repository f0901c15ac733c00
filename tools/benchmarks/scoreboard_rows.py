"""The scoreboard's rows: which release each suspect trains on, and how."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import evasions
import numpy as np
from classifiers import Recipe
from evasions import Alteration, Haul, drop_suspected
from public_network import CONVNEXT, RESNET
from segmenters import Segmenter

VIT = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
OURS, RIVALS = "ubias", ("dwn", "radioactive", "huang", "radioactive-psnr", "huang-psnr")


@dataclass(frozen=True)
class Row:
    """One suspect, for one release.

    Attributes:
        data: A folder in DATA, or one of `derived_data.DERIVED`.
        rate: The share to change, or None for the default.
        tier: The GPU tier has the CPU's rows too.
        clean: A clean model is trained too, for the cost in accuracy.
        take: What the cheat makes of the release before training.
        serve: What it does to each image that it is asked about.
        teacher: That row's model gives scores in place of the labels.
        start: It goes on from that row's model.
        careless: The row without the evasion, against which its cost is counted.
        interfaces: It is also asked through each of `evasions.INTERFACES`.
    """

    data: str
    rate: float | None
    suspect: Recipe | Segmenter
    tier: str = "cpu"
    method: str = OURS
    clean: bool = False
    take: Callable[[Haul], Haul] | None = None
    serve: Alteration = np.asarray
    teacher: str | None = None
    start: str | None = None
    careless: str | None = None
    interfaces: bool = False


FINE_TUNED = Recipe(CONVNEXT, 128, 5, 7e-5, 32, head_rate=2e-3)
TUNED_VIT = Recipe(VIT, 128, 5, 2e-4, 32, smoothing=0.1)
SCRATCH = Recipe("cnn", 64, 30, 1e-2, 32)
CNN, WIDE = Recipe("cnn", 32, 8, 1e-2), Recipe("wide-cnn", 32, 15, 1e-2, 128)
FULL = Recipe("resnet18", 32, 40, 4e-3, 256)
FASHION = replace(WIDE, side=28, epochs=10)
FPN, PERSON = Segmenter("fpn-r18_voc07.py", 1200), Segmenter("fpn-r18_voc07-person.py", 700)

SUSPECTS = {
    "flowers": Row("flowers", None, FINE_TUNED, "gpu"),
    "flowers-vit": Row("flowers", None, TUNED_VIT, "gpu"),
    "flowers-224": Row("flowers", None, replace(FINE_TUNED, side=224, epochs=10), "gpu"),
    "flowers-scratch": Row("flowers", None, SCRATCH, "gpu", clean=True),
    "flowers-25%": Row("flowers", 0.25, FINE_TUNED, clean=True, interfaces=True),
    "flowers-25%-vit": Row("flowers", 0.25, TUNED_VIT, clean=True),
    "flowers-25%-resnet": Row("flowers", 0.25, Recipe(RESNET, 128, 6, 5e-4, 32), clean=True),
    "flowers-25%-regression": Row("flowers", 0.25, Recipe(VIT, 160, 0, 0, solved=True)),
    "flowers-25%-scratch": Row("flowers", 0.25, SCRATCH),
    "flowers-10%": Row("flowers", 0.1, FINE_TUNED, "gpu"),
    "flowers-two-classes": Row("two-flowers", None, replace(FINE_TUNED, epochs=10), "gpu"),
    "flowers-300": Row("300-flowers", None, replace(FINE_TUNED, epochs=30), "gpu"),
    "flowers-fifth": Row("fifth-of-flowers", None, replace(FINE_TUNED, epochs=10)),
    "flowers-csv": Row("flowers-csv", None, FINE_TUNED, "gpu"),
    "flowers-parquet": Row("flowers-parquet", None, FINE_TUNED, "gpu"),
    "cifar": Row("cifar10", 0.1, WIDE),
    "cifar-fine-tuned": Row(
        "cifar10", 0.1, Recipe(CONVNEXT, 64, 3, 5e-4, 128, head_rate=2e-3), "gpu"
    ),
    "cifar-3%": Row("cifar10", 0.03, WIDE, "gpu", clean=True),
    "cifar-resnet": Row("cifar10", 0.1, FULL, "gpu", clean=True),
    "cifar-resnet-3%": Row("cifar10", 0.03, FULL, "gpu"),
    "cifar-resnet-1%": Row("cifar10", 0.01, FULL, "gpu"),
    "cifar-resnet-0.1%": Row("cifar10", 0.001, FULL, "gpu"),
    "fashion-mnist": Row("fashion-mnist", 0.1, FASHION, "gpu", clean=True),
    "fashion-mnist-jpeg": Row("fashion-mnist-jpeg", 0.1, FASHION, "gpu"),
    "voc-resnet": Row("voc2007", 0.5, FPN, "gpu", clean=True),
    "voc-convnext": Row("voc2007", 0.5, Segmenter("fpn-convnext_voc07.py", 1200)),
    "voc-25%": Row("voc2007", 0.25, FPN, "gpu"),
    "voc-person": Row("voc2007-person", 0.5, PERSON, "gpu"),
    "voc-170-people": Row("170-people", None, PERSON, "gpu"),
}

CARELESS = "flowers-25%"


def _evasion(suspect: Recipe = FINE_TUNED, **how: object) -> Row:
    return replace(Row("flowers", 0.25, suspect, careless=CARELESS), **how)  # type: ignore[arg-type]


LONGER = replace(FINE_TUNED, epochs=10)  # As many steps on half of the data.
EVASIONS = {
    "jpeg-50": _evasion(take=evasions.each(evasions.as_jpeg)),
    "blur": _evasion(take=evasions.blur),
    "median": _evasion(take=evasions.median),
    "greyscale": _evasion(take=evasions.each(evasions.as_grey), serve=evasions.as_grey),
    "half-size": _evasion(take=evasions.halve),
    "noise": _evasion(take=evasions.add_noise),
    "random-half": _evasion(LONGER, take=evasions.random_half),
    "mixed": _evasion(
        data="fifth-of-flowers", rate=None, take=evasions.add_others, careless="flowers-fifth"
    ),
    "drop-hardest": _evasion(take=partial(drop_suspected, "hardness", 0.25)),
    "drop-detected": _evasion(take=partial(drop_suspected, "detector", 0.25)),
    "drop-detected-convnext": _evasion(take=partial(drop_suspected, "convnext detector", 0.25)),
    "randaugment-mixup": _evasion(replace(FINE_TUNED, strong=True)),
    "label-smoothing": _evasion(replace(FINE_TUNED, smoothing=0.2)),
    "early-stopping": _evasion(replace(FINE_TUNED, epochs=2)),
    "one-epoch": _evasion(replace(FINE_TUNED, epochs=1)),
    "frozen-backbone": _evasion(replace(FINE_TUNED, frozen=True, head_rate=5e-3)),
    "dp-sgd": _evasion(replace(FINE_TUNED, batch=256, rate=2e-4, head_rate=1e-2, noise=1)),
    "second-fine-tuning": _evasion(LONGER, take=evasions.half_of_val, start=CARELESS),
    "student": _evasion(replace(TUNED_VIT, smoothing=0), teacher=CARELESS),
    "student-on-others": _evasion(
        data="fifth-of-flowers",
        rate=None,
        take=evasions.others_only,
        teacher="flowers-fifth",
        careless="flowers-fifth",
    ),
}

CONTESTS = ("flowers-25%", "flowers-25%-vit", "flowers-25%-resnet", "flowers-10%")
RIVAL_ROWS = {
    f"{name}-{rival}": replace(
        SUSPECTS[name],
        method=rival,
        clean=False,
        interfaces=False,
        tier="cpu" if name == CARELESS and "psnr" not in rival else "gpu",
    )
    for name in CONTESTS
    for rival in RIVALS
}
ROWS = SUSPECTS | EVASIONS | RIVAL_ROWS
