"""The scoreboard's classifiers. They train in plain PyTorch, and share no code with ubias_mm."""

import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyarrow.parquet as pq
import timm
import torch
from PIL import Image
from torch import nn
from torch.nn import functional
from torchvision import models
from torchvision.transforms import RandAugment

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Emulated bfloat16 is slower than float32.
MIXED = DEVICE == "cuda" or torch.cpu._is_avx512_bf16_supported()
PHOTO_SIDE = 64
_PRIVATE_CHUNK = 64
Images = Sequence[np.ndarray]


@dataclass(frozen=True)
class Recipe:
    """How a suspect trains: AdamW on a one-cycle schedule, with crops and flips.

    Attributes:
        network: One of `build`'s names, or a pretrained timm model's.
        side: Of its input. From PHOTO_SIDE up, crops also vary in scale and proportions.
        frozen: Only the last layer learns.
        solved: It is a logistic regression on fixed features, without augmentation, at
            scikit-learn's defaults.
        strong: With RandAugment and Mixup.
        smoothing: Of the labels.
        head_rate: For the last layer, which is new, if it is not `rate`.
        noise: Unless 0, DP-SGD: each image's gradient is clipped to a length of 1, and noise of
            this standard deviation is added to their sum.
    """

    network: str
    side: int
    epochs: int
    rate: float
    batch: int = 64
    frozen: bool = False
    solved: bool = False
    strong: bool = False
    smoothing: float = 0
    head_rate: float | None = None
    noise: float = 0


def _convolutions(widths: Sequence[int], strides: Sequence[int], classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs, stride in zip((3, *widths), widths, strides, strict=False):
        convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    pool = (nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return nn.Sequential(*layers, *pool, nn.Linear(widths[-1], classes))


def build(recipe: Recipe, classes: int) -> nn.Module:
    photos = recipe.side >= PHOTO_SIDE
    if recipe.network == "cnn":
        widths = (24, 32, 48, 64, 64) if photos else (16, 32, 48, 64)
        return _convolutions(widths, (2, 2, 2, 2, 1) if photos else (1, 2, 2, 2), classes)
    if recipe.network == "wide-cnn":
        return _convolutions((32, 64, 96, 128, 192), (1 + photos, 2, 2, 1 + photos, 2), classes)
    if recipe.network == "resnet18":
        network = models.resnet18(num_classes=classes)
        if recipe.side < PHOTO_SIDE:
            network.conv1, network.maxpool = nn.Conv2d(3, 64, 3, 1, 1, bias=False), nn.Identity()
        return network
    size: dict[str, Any] = dict(img_size=recipe.side) if recipe.network.startswith("vit") else {}
    pretrained = timm.create_model(recipe.network, pretrained=True, num_classes=classes, **size)
    pretrained.requires_grad_(not recipe.frozen)
    for weights in pretrained.get_classifier().parameters():  # type: ignore[operator]
        nn.init.zeros_(weights.requires_grad_())
    return pretrained


def read_split(data: Path, split: str) -> tuple[list[np.ndarray], np.ndarray]:
    """RGB images and their classes' places in alphabetical order, from any of three layouts."""
    if shards := sorted(data.glob(f"data/{split}-*.parquet")):
        rows = [row for shard in shards for row in pq.read_table(shard).to_pylist()]
        files = [(row["image"]["bytes"], row["label"]) for row in rows]
    elif (table := data / f"{split}.csv").exists():
        listed = csv.DictReader(table.read_text().splitlines())
        files = [((data / f"images/{r['id']}.jpg").read_bytes(), r["label"]) for r in listed]
    else:
        files = [(p.read_bytes(), p.parent.name) for p in sorted(data.glob(f"{split}/*/*"))]
    images = [cv2.imdecode(np.frombuffer(f, np.uint8), cv2.IMREAD_COLOR_RGB) for f, _ in files]
    labels = np.unique([label for _, label in files], return_inverse=True)[1]
    return list(map(np.asarray, images)), labels


def resized(image: np.ndarray, side: int) -> np.ndarray:
    method = cv2.INTER_AREA if len(image) > side else cv2.INTER_LINEAR
    return cv2.resize(image, (side, side), interpolation=method)


class Classifier:
    """Called with an image, as `ubias_mm.verify` calls a function."""

    def __init__(self, recipe: Recipe, classes: int, seed: int) -> None:
        torch.manual_seed(seed)
        self.recipe, self.classes, self.random = recipe, classes, np.random.default_rng(seed)
        self.network = build(recipe, classes).to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]
        stated = getattr(self.network, "pretrained_cfg", dict(mean=[0.45], std=[0.227]))
        self.mean, self.std = (
            255 * torch.tensor(stated[name], device=DEVICE)[:, None, None]
            for name in ("mean", "std")
        )

    @classmethod
    def trained(cls, recipe: Recipe, weights: Path, seed: int) -> Classifier:
        *_, biases = torch.load(weights, DEVICE, weights_only=True).values()
        model = cls(recipe, len(biases), seed)
        model.load(weights)
        return model

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return self.scores([image])[0]

    @torch.no_grad()
    def scores(self, images: Images) -> np.ndarray:
        """(N, classes) probabilities, for the central squares."""
        self.network.eval()
        squares = [resized(_centre(image), self.recipe.side) for image in images]
        batches = (squares[start : start + 128] for start in range(0, len(squares), 128))
        return torch.cat([self.network(self._batch(b)).softmax(1) for b in batches]).cpu().numpy()

    def load(self, weights: Path) -> None:
        self.network.load_state_dict(torch.load(weights, DEVICE, weights_only=True))

    def train_once(self, weights: Path, images: Images, targets: np.ndarray) -> None:
        """Train and save, unless an earlier run has."""
        if weights.exists():
            self.load(weights)
        else:
            (self._solve if self.recipe.solved else self._train)(images, targets)
            torch.save(self.network.state_dict(), draft := weights.with_suffix(".unfinished"))
            draft.replace(weights)

    @torch.no_grad()
    def _solve(self, images: Images, targets: np.ndarray) -> None:
        from sklearn.linear_model import LogisticRegression  # From the analysis extra.

        head, features = self.network.get_classifier(), []
        with head.register_forward_pre_hook(lambda _, inputs: features.append(inputs[0].cpu())):
            self.scores(images)
        solved = LogisticRegression(max_iter=2000).fit(torch.cat(features), targets)
        head.weight.copy_(torch.from_numpy(solved.coef_))
        head.bias.copy_(torch.from_numpy(solved.intercept_))

    def _train(self, images: Images, targets: np.ndarray) -> None:
        """`targets` are (N,) labels, or (N, classes) probabilities."""
        recipe = self.recipe
        wanted = torch.tensor(np.eye(self.classes)[targets] if targets.ndim == 1 else targets)
        steps = len(images) // recipe.batch
        *body, weights, bias = self.network.parameters()
        groups = [dict(params=body), dict(params=[weights, bias])]
        optimizer = torch.optim.AdamW(groups, weight_decay=0.02, fused=True)
        rates = [recipe.rate, recipe.head_rate or recipe.rate]
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, rates, recipe.epochs * steps, pct_start=0.15
        )
        augment = RandAugment()
        self.network.train(not recipe.frozen)
        for _ in range(recipe.epochs):
            order = self.random.permutation(len(images))[: steps * recipe.batch]
            for rows in order.reshape(steps, -1).tolist():
                crops = [self._crop(images[row]) for row in rows]
                if recipe.strong:
                    crops = [np.asarray(augment(Image.fromarray(crop))) for crop in crops]
                inputs, truths = self._batch(crops), wanted[rows].float().to(DEVICE)
                if recipe.strong:
                    share = self.random.beta(0.2, 0.2)
                    inputs, truths = (t.lerp(t.flip(0), share) for t in (inputs, truths))
                optimizer.zero_grad()
                (self._private_gradients if recipe.noise else self._gradients)(inputs, truths)
                optimizer.step()
                schedule.step()

    def _gradients(self, inputs: torch.Tensor, truths: torch.Tensor) -> None:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=MIXED):
            logits = self.network(inputs).float()
        functional.cross_entropy(logits, truths, label_smoothing=self.recipe.smoothing).backward()

    def _private_gradients(self, inputs: torch.Tensor, truths: torch.Tensor) -> None:
        def loss(
            weights: dict[str, torch.Tensor], image: torch.Tensor, truth: torch.Tensor
        ) -> torch.Tensor:
            logits = torch.func.functional_call(self.network, weights, image[None])
            return functional.cross_entropy(logits, truth[None])

        learned = {name: w for name, w in self.network.named_parameters() if w.requires_grad}
        fixed = {name: weights.detach() for name, weights in learned.items()}
        sums = {name: self.recipe.noise * torch.randn_like(w) for name, w in fixed.items()}
        each_gradient = torch.func.vmap(torch.func.grad(loss), (None, 0, 0))
        for chunk in zip(inputs.split(_PRIVATE_CHUNK), truths.split(_PRIVATE_CHUNK), strict=True):
            found = each_gradient(fixed, chunk[0].contiguous(), chunk[1])
            lengths = torch.stack([g.flatten(1).norm(dim=1) for g in found.values()]).norm(dim=0)
            for name, gradients in found.items():
                sums[name] += torch.tensordot(1 / lengths.clamp(min=1), gradients, 1)
        for name, weights in learned.items():
            weights.grad = sums[name] / len(inputs)

    def _batch(self, images: Images) -> torch.Tensor:
        pixels = torch.from_numpy(np.stack(images)).to(DEVICE).permute(0, 3, 1, 2)
        return (pixels - self.mean) / self.std

    def _crop(self, image: np.ndarray) -> np.ndarray:
        side, (down, across, area, ratio, flip) = self.recipe.side, self.random.random(5).tolist()
        if len(image) < PHOTO_SIDE:
            height, width = image.shape[:2]
            image = cv2.copyMakeBorder(image, 4, 4, 4, 4, cv2.BORDER_CONSTANT)
        else:
            pixels = (0.35 + 0.65 * area) * image.shape[0] * image.shape[1]
            stretch = (4 / 3) ** (ratio - 0.5)
            height = min(image.shape[0], round(math.sqrt(pixels) * stretch))
            width = min(image.shape[1], round(math.sqrt(pixels) / stretch))
        top = int(down * (image.shape[0] - height + 1))
        left = int(across * (image.shape[1] - width + 1))
        crop = resized(image[top : top + height, left : left + width], side)
        return cv2.flip(crop, 1) if flip < 0.5 else crop


def _centre(image: np.ndarray) -> np.ndarray:
    side = min(image.shape[:2])
    top, left = ((length - side) // 2 for length in image.shape[:2])
    return image[top : top + side, left : left + side]
