"""The Dataset Watermarking Network."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from mmengine.model import BaseModel
from mmengine.registry import MODELS
from torch import nn
from torch.nn.functional import interpolate, l1_loss

from ubias_mm.errors import UbiasError
from ubias_mm.models.batches import to_batch
from ubias_mm.models.distortions import through_own_jpeg
from ubias_mm.models.heads import cross_entropy
from ubias_mm.models.hiders.base import pictures_to_train_on
from ubias_mm.watermark.assignment import IGNORE, NONE
from ubias_mm.watermark.embedding import lay_out

Part = dict[str, Any] | None
UNMARKED_SEGMENTS = 0.1

# Each term of the loss, and the parts that it needs. In the paper's symbols, x is the image, z the
# auxiliary picture, xh the marked image, and x' and z' what the revealer recovers from xh.
TERMS = dict(
    hide=("hider",),  # |x - xh|
    restore=("hider", "revealer"),  # |x - x'|
    reveal=("hider", "revealer"),  # |z - z'|
    task=("task_head",),  # CE(Hx(x))
    task_marked=("hider", "task_head"),  # CE(Hx(xh))
    task_restored=("hider", "revealer", "task_head"),  # CE(Hx(x'))
    mark=("hider", "mark_head"),  # CE(Hw(xh)), or the paper's CE(Hw(xh - x + mu))
    pretrained_mark=("hider", "pretrained_mark_head"),
)


@MODELS.register_module()
class DWN(BaseModel):
    """Learns marks that a model picks up easily, and which images are hard to learn.

    Marks are paired with images, and with segments, at random. So training never sees the
    assignment, and no mark leans towards a class.

    Args:
        task: "cls" or "seg".
        num_classes: The dataset's classes.
        num_marks: The size of the pool of marks.
        loss_weights: A weight for any of `TERMS`. A head or revealer that no term needs is not
            built.
        hider: Makes the residual. None only ranks the images.
        revealer: Recovers the image and the auxiliary picture.
        task_head: Learns the dataset's own task. Its loss ranks the images for selection.
        mark_head: Reads the mark.
        pretrained_mark_head: The same, through a frozen pretrained backbone.
        mark_input: What mark heads read: the "marked" image, or the "residual" on the mean image.
        augmentations: Applied to images and auxiliary pictures, before the hider.
        distortions: Applied after it, before the mark heads.
        own_jpeg: Pillow's settings for the dataset's JPEG files, if most are JPEG.
    """

    def __init__(
        self,
        task: str,
        num_classes: int,
        num_marks: int,
        loss_weights: dict[str, float],
        hider: Part = None,
        revealer: Part = None,
        task_head: Part = None,
        mark_head: Part = None,
        pretrained_mark_head: Part = None,
        mark_input: str = "marked",
        augmentations: Sequence[dict[str, Any]] = (),
        distortions: Sequence[dict[str, Any]] = (),
        own_jpeg: Part = None,
        data_preprocessor: Part = None,
    ) -> None:
        super().__init__(data_preprocessor)
        self.task, self.num_marks, self.own_jpeg = task, num_marks, own_jpeg
        self.boost = 1.0  # Set by AmplitudeAnnealHook.
        self.loss_weights = {name: weight for name, weight in loss_weights.items() if weight}
        parts = dict(
            hider=hider,
            revealer=revealer,
            task_head=task_head,
            mark_head=mark_head,
            pretrained_mark_head=pretrained_mark_head,
        )
        needed = _needed_parts(self.loss_weights, parts)
        if mark_input not in ("marked", "residual"):
            raise UbiasError("The DWN's mark_input must be 'marked' or 'residual'. Correct it.")
        self.mark_input, self.trains_hider = mark_input, "hider" in needed
        self.hider: Any = None
        if hider:
            self.hider = MODELS.build({**hider, "num_marks": num_marks})
            self.hider.requires_grad_(self.trains_hider)
        if self.trains_hider and not list(self.hider.parameters()):
            raise UbiasError(
                f"{type(self.hider).__name__} has nothing to train. Keep only 'task' in the DWN's "
                "loss_weights, or use TileHider."
            )
        self.revealer = MODELS.build(revealer) if "revealer" in needed else None
        if self.revealer and not getattr(self.hider, "needs_auxiliary", False):
            raise UbiasError("A revealer needs a hider that hides pictures. Use UNetHider.")
        marks = num_marks + (task == "seg")  # A segment may also have no mark.
        self.heads = nn.ModuleDict(
            {
                name: MODELS.build({**needed[f"{name}_head"], "num_classes": outputs})
                for name, outputs in dict(
                    task=num_classes, mark=marks, pretrained_mark=marks
                ).items()
                if f"{name}_head" in needed
            }
        )
        self.augmentations = nn.ModuleList(map(MODELS.build, augmentations))
        self.distortions = nn.ModuleList(map(MODELS.build, distortions))

    def start_from(
        self, secret: bytes, auxiliary: np.ndarray | None, mean_image: np.ndarray
    ) -> None:
        """Take what cannot go through a config. See `Hider.start_from`."""
        if self.hider:
            self.hider.start_from(secret, auxiliary)
        self.auxiliary = None if auxiliary is None else pictures_to_train_on(auxiliary)
        self.mean_image = to_batch(torch.from_numpy(mean_image[None]))

    def forward(  # type: ignore[override]
        self,
        crops: torch.Tensor,
        crop_labels: torch.Tensor,
        overviews: torch.Tensor,
        overview_labels: torch.Tensor,
        mode: str = "loss",
    ) -> dict[str, torch.Tensor]:
        """The weighted losses of a batch from `FitDataset`."""
        images, labels = _through(self.augmentations, to_batch(crops), crop_labels.long())
        terms = self._hiding_terms(images, labels) if self.trains_hider else {}
        if self.loss_weights.keys() & {"task_marked", "task_restored"}:  # They share one view.
            terms["task"] = lambda: cross_entropy(self.heads["task"](images), labels)
        else:
            terms["task"] = lambda: self.task_losses(overviews, overview_labels)
        return {f"loss_{name}": w * terms[name]().mean() for name, w in self.loss_weights.items()}

    def task_losses(self, overviews: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """(N,) how hard the task head finds each of these (N, H, W, 3) uint8 images."""
        return cross_entropy(self.heads["task"](to_batch(overviews)), labels)

    def _hiding_terms(
        self, images: torch.Tensor, labels: torch.Tensor
    ) -> dict[str, Callable[[], torch.Tensor]]:
        marks = self._random_marks(labels)
        pictures: Any = self._pictures(marks, images.shape) if self.hider.needs_auxiliary else None
        regions = marks if marks.ndim == 3 else marks[:, None, None]
        residual = self.boost * self.hider(images, regions, pictures)
        if self.own_jpeg:
            residual = through_own_jpeg(residual, self.own_jpeg)
        marked = seen = (images + residual).clamp(0, 1)
        if self.mark_input == "residual":
            seen = marked - images + interpolate(self.mean_image.to(images), images.shape[2:])
        seen, targets = _through(self.distortions, seen, marks.where(marks != NONE, self.num_marks))
        restored, revealed = self.revealer(marked) if self.revealer else (images, images)
        return dict(
            hide=residual.abs,
            restore=lambda: l1_loss(restored, images),
            reveal=lambda: l1_loss(revealed, pictures),
            task_marked=lambda: cross_entropy(self.heads["task"](marked), labels),
            task_restored=lambda: cross_entropy(self.heads["task"](restored), labels),
            mark=lambda: cross_entropy(self.heads["mark"](seen), targets),
            pretrained_mark=lambda: cross_entropy(self.heads["pretrained_mark"](seen), targets),
        )

    def _random_marks(self, labels: torch.Tensor) -> torch.Tensor:
        if self.task == "cls":
            return torch.randint_like(labels, self.num_marks)
        by_class = torch.randint(self.num_marks, (len(labels), IGNORE + 1), device=labels.device)
        by_class[torch.rand(by_class.shape, device=labels.device) < UNMARKED_SEGMENTS] = NONE
        by_class[:, IGNORE] = NONE
        return by_class.gather(1, labels.flatten(1)).view(labels.shape)

    def _pictures(self, marks: torch.Tensor, shape: torch.Size) -> torch.Tensor:
        """A batch of auxiliary pictures of these marks, laid out as in a release."""
        assert self.auxiliary is not None
        variants = torch.randint(self.auxiliary.shape[1], (len(marks),)).tolist()
        laid_out = [
            lay_out(self.auxiliary[:, variant], mark, shape[2:])
            for variant, mark in zip(variants, marks.cpu().numpy(), strict=True)
        ]
        pictures = to_batch(torch.from_numpy(np.stack(laid_out))).to(marks.device)
        return pictures if self.task == "seg" else _through(self.augmentations, pictures, marks)[0]


def _needed_parts(terms: Iterable[str], parts: dict[str, Part]) -> dict[str, Any]:
    for term in terms:
        if term not in TERMS:
            raise UbiasError(f"The DWN has no loss term {term!r}. Choose from: {', '.join(TERMS)}.")
        if absent := [name for name in TERMS[term] if not parts[name]]:
            raise UbiasError(
                f"The DWN's loss_weights has {term!r}, but the config has no {absent[0]}. Add "
                "it, or remove the weight."
            )
    return {name: parts[name] for term in terms for name in TERMS[term]}


def _through(
    steps: nn.ModuleList, images: torch.Tensor, labels: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    for step in steps:
        images, labels = step(images, labels)
    return images, labels
