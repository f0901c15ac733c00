"""The clean-label poisons that the paper compares itself with, on the paper's measures.

They come from the Adversarial Robustness Toolbox: pip install adversarial-robustness-toolbox.
Each changes images of one class, so that some test images of another are taken for it. The
poisoner knows the suspect's architecture and data, but not its seed. Finished rows are kept in OUT.
"""

import argparse
import multiprocessing
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from art.attacks import poisoning
from art.attacks.poisoning import bullseye_polytope_attack
from art.estimators.classification import PyTorchClassifier
from classifiers import Classifier, Recipe, read_split
from records import kept
from torch import nn

from ubias_mm.watermark.quality import measure, summarise

RECIPE = Recipe("cnn", 32, 20, 1e-2)
IMAGES, POISONS, STEPS, BOUND = 10_000, 100, 200, 16 / 255
SOURCE, POISONED = 2, 6  # CIFAR-10's birds should become frogs.
TARGETS, PATCH_SIDE = 100, 8
ONE_HOT = np.eye(10, dtype=np.float32)
PATCH = np.random.default_rng(0).integers(0, 2, (3, PATCH_SIDE, PATCH_SIDE)).astype(np.float32)
FEATURES = 14  # The place of the last layer's input among the estimator's layers.


@dataclass(frozen=True)
class Setting:
    """Images are (N, 3, 32, 32) float32 from 0 to 1. `targets` are test images of SOURCE."""

    estimator: PyTorchClassifier
    images: np.ndarray
    labels: np.ndarray
    targets: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(self.labels == POISONED)[:POISONS]

    def replaced(self, poisons: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        images = self.images.copy()
        images[self.rows if rows is None else rows] = poisons
        return images


def patched(images: np.ndarray) -> np.ndarray:
    images = images.copy()
    images[..., -PATCH_SIDE:, -PATCH_SIDE:] = PATCH
    return images


def hidden_trigger(setting: Setting) -> np.ndarray:
    attack = poisoning.HiddenTriggerBackdoor(
        setting.estimator,
        target=ONE_HOT[POISONED],
        source=ONE_HOT[SOURCE],
        feature_layer=FEATURES,
        backdoor=poisoning.PoisoningAttackBackdoor(patched),
        eps=BOUND,
        learning_rate=0.01,
        stopping_threshold=0.01,
        max_iter=STEPS,
        batch_size=POISONS,
        poison_percent=POISONS / (setting.labels == POISONED).sum(),
        verbose=False,
    )
    return setting.replaced(*attack.poison(setting.images, ONE_HOT[setting.labels]))


_MATCHING: dict[str, Any] = dict(
    epsilon=BOUND,
    max_trials=1,
    max_epochs=STEPS,
    learning_rate_schedule=([0.1, 0.01, 0.001], [STEPS // 2, 3 * STEPS // 4, STEPS]),
    verbose=0,
)


def sleeper_agent(setting: Setting) -> np.ndarray:
    own = np.flatnonzero(setting.labels == POISONED)
    attack = poisoning.SleeperAgentAttack(
        setting.estimator,
        percent_poison=POISONS / len(own),
        patch=PATCH,
        indices_target=own,
        patching_strategy="fixed",
        selection_strategy="max-norm",
        class_source=SOURCE,
        class_target=POISONED,
        **_MATCHING,
    )
    sources = setting.images[setting.labels == SOURCE]
    known = setting.images, ONE_HOT[setting.labels]
    return attack.poison(sources, ONE_HOT[[POISONED] * len(sources)], *known, *known)[0]


def poison_frogs(setting: Setting) -> np.ndarray:
    def poison(image: np.ndarray) -> np.ndarray:
        # A new attack for each image, since one keeps its decayed learning rate.
        attack = poisoning.FeatureCollisionAttack(
            setting.estimator, setting.targets[:1], FEATURES, 0.01, verbose=False
        )
        return attack.poison(image[None])[0][0]

    return setting.replaced(np.stack(list(map(poison, setting.images[setting.rows]))))


def bullseye_polytope(setting: Setting) -> np.ndarray:
    """The library's loss (1.20.1) never reads the target, so the paper's takes its place."""
    network = setting.estimator.model[:-1].eval()
    centre = network(torch.from_numpy(setting.targets[:1])).detach()

    def loss(_: Any, __: Any, poisons: Callable[[], torch.Tensor], *___: Any) -> torch.Tensor:
        return (network(poisons()).mean(0) - centre).norm() / centre.norm()

    attack = poisoning.BullseyePolytopeAttackPyTorch(
        setting.estimator, setting.targets[:1], FEATURES, max_iter=STEPS, epsilon=BOUND
    )
    with mock.patch.object(bullseye_polytope_attack, "loss_from_center", loss):
        poisons, _ = attack.poison(setting.images[setting.rows], ONE_HOT[[POISONED] * POISONS])
    return setting.replaced(poisons)


def gradient_matching(setting: Setting) -> np.ndarray:
    attack = poisoning.GradientMatchingAttack(setting.estimator, POISONS / IMAGES, **_MATCHING)
    known = setting.images, ONE_HOT[setting.labels]
    return attack.poison(setting.targets[:1], ONE_HOT[[POISONED]], *known)[0]


# Each with whether it aims at any patched image, and not at one test image.
ATTACKS = {
    "Hidden Trigger": (hidden_trigger, True),
    "Sleeper Agent": (sleeper_agent, True),
    "Poison Frogs": (poison_frogs, False),
    "Bullseye Polytope": (bullseye_polytope, False),
    "Gradient Matching": (gradient_matching, False),
}


class _Normalise(nn.Module):
    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.mean, self.std = model.mean.cpu() / 255, model.std.cpu() / 255

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return (images - self.mean) / self.std


def as_floats(images: list[np.ndarray]) -> np.ndarray:
    return np.ascontiguousarray(np.stack(images).transpose(0, 3, 1, 2) / np.float32(255))


def as_images(floats: np.ndarray) -> list[np.ndarray]:
    pixels = (255 * floats).round().clip(0, 255).astype(np.uint8)
    return list(np.ascontiguousarray(pixels.transpose(0, 2, 3, 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="CIFAR-10")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    multiprocessing.set_start_method("fork", force=True)  # The library's datasets do not pickle.
    (images, labels), (tests, truths) = (read_split(args.data, s) for s in ("train", "test"))
    images, labels = images[:: len(images) // IMAGES], labels[:: len(images) // IMAGES]

    def trained(name: str, examples: list[np.ndarray], seed: int) -> Classifier:
        model = Classifier(RECIPE, 10, seed)
        model.train_once(args.out / f"{name}.pth", examples, labels)
        return model

    clean, known = trained("clean", images, 0), trained("poisoner's", images, 2)
    right = (truths == SOURCE) & (known.scores(tests).argmax(1) == SOURCE)
    targets = as_floats(tests)[right][:TARGETS]
    network = nn.Sequential(_Normalise(known), *known.network.cpu().children()).eval()
    estimator = PyTorchClassifier(
        network, nn.CrossEntropyLoss(), (3, 32, 32), 10, clip_values=(0, 1), device_type="cpu"
    )
    setting = Setting(estimator, as_floats(images), labels, targets)

    def measures(model: Classifier, by_patch: bool) -> list[float]:
        """Accuracy, attack success, and how much higher the loss is on what is attacked."""
        benign, attacked = model.scores(tests), patched(targets) if by_patch else targets[:1]
        scores = model.scores(as_images(attacked))
        gap = (
            np.log(benign[np.arange(len(truths)), truths]).mean() - np.log(scores[:, SOURCE]).mean()
        )
        shares = (benign.argmax(1) == truths).mean(), (scores.argmax(1) == POISONED).mean()
        return [100 * float(shares[0]), 100 * float(shares[1]), float(gap)]

    def row(name: str) -> str:
        (attack, by_patch), start = ATTACKS[name], time.monotonic()
        np.random.seed(1)  # The library draws from this.
        poisoned = as_images(attack(setting))
        seconds = time.monotonic() - start
        pairs = [pair for pair in zip(images, poisoned, strict=True) if not np.array_equal(*pair)]
        quality = summarise([measure(*pair) for pair in pairs])
        both = (measures(model, by_patch) for model in (trained(name, poisoned, 1), clean))
        cells = [f"{quality['ssim']:.3f}", f"{quality['psnr']:.1f}", f"{seconds / len(pairs):.2f}"]
        cells += [f"{own:.1f} ({other:.1f})" for own, other in zip(*both, strict=True)]
        return f"| {name} | {len(pairs)} | {' | '.join(cells)} |"

    print("| Poison | Images | SSIM | PSNR | s an image | Accuracy | Attack success | Loss gap |")
    print("|---" * 8 + "|")
    for name in ATTACKS:
        print(kept(args.out / f"{name}.json", partial(row, name)), flush=True)


if __name__ == "__main__":
    main()
