"""The Dataset Watermarking Network."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseModel
from mmengine.registry import MODELS
from torch import nn

from ubias_mm.errors import UbiasError
from ubias_mm.models.batches import to_batch
from ubias_mm.models.distortions import through_own_jpeg
from ubias_mm.models.heads import cross_entropy
from ubias_mm.watermark.assignment import NONE
from ubias_mm.watermark.key import IGNORE

Part = dict[str, Any] | None
UNMARKED_SEGMENTS = 0.1


@MODELS.register_module()
class DWN(BaseModel):
    """Learns marks that a model picks up easily, and which images are hard to learn.

    Marks are paired with images, and with segments, at random. So training never sees the
    assignment, and no mark leans towards a class.

    Args:
        task: "cls" or "seg".
        num_classes: The dataset's classes.
        num_marks: The size of the pool of marks.
        loss_weights: The weight of each head's cross-entropy: `task`, `mark` and
            `pretrained_mark`. A head with no weight is not built.
        hider: Makes the residual.
        task_head: Learns the dataset's own task. Its loss ranks the images for selection.
        mark_head: Reads the mark from the distorted, marked image.
        pretrained_mark_head: The same, through a frozen pretrained backbone.
        distortions: Applied in turn before the mark heads.
        own_jpeg: Pillow's settings for the dataset's JPEG files, if most are JPEG.
    """

    def __init__(
        self,
        task: str,
        num_classes: int,
        num_marks: int,
        loss_weights: dict[str, float],
        hider: dict[str, Any],
        task_head: Part = None,
        mark_head: Part = None,
        pretrained_mark_head: Part = None,
        distortions: Sequence[dict[str, Any]] = (),
        own_jpeg: Part = None,
        data_preprocessor: Part = None,
    ) -> None:
        super().__init__(data_preprocessor)
        self.task, self.num_marks, self.own_jpeg = task, num_marks, own_jpeg
        self.boost = 1.0  # Set by AmplitudeAnnealHook.
        self.loss_weights = {name: weight for name, weight in loss_weights.items() if weight}
        self.hider = MODELS.build({**hider, "num_marks": num_marks})
        self.distortions = nn.ModuleList(MODELS.build(distortion) for distortion in distortions)
        marks = num_marks + (task == "seg")  # A segment may also have no mark.
        heads = dict(
            task=(task_head, num_classes),
            mark=(mark_head, marks),
            pretrained_mark=(pretrained_mark_head, marks),
        )
        self.heads = nn.ModuleDict()
        for name in self.loss_weights:
            head, outputs = heads.get(name, (None, 0))
            if head is None:
                raise UbiasError(
                    f"The DWN's loss_weights has {name!r}, but the config has no such head. "
                    "Add the head or remove the weight."
                )
            self.heads[name] = MODELS.build({**head, "num_classes": outputs})

    def forward(  # type: ignore[override]
        self,
        crops: torch.Tensor,
        crop_labels: torch.Tensor,
        overviews: torch.Tensor,
        overview_labels: torch.Tensor,
        mode: str = "loss",
    ) -> dict[str, torch.Tensor]:
        """The weighted losses of a batch from `FitDataset`."""
        images = to_batch(crops)
        marks = self._random_marks(crop_labels)
        residual = self.boost * self.hider(
            images, marks if marks.ndim == 3 else marks[:, None, None]
        )
        if self.own_jpeg:
            residual = through_own_jpeg(residual, self.own_jpeg)
        seen, targets = (images + residual).clamp(0, 1), marks.where(marks != NONE, self.num_marks)
        for distortion in self.distortions:
            seen, targets = distortion(seen, targets)

        losses = {}
        for name, weight in self.loss_weights.items():
            if name == "task":
                loss = self.task_losses(overviews, overview_labels)
            else:
                loss = cross_entropy(self.heads[name](seen), targets)
            losses[f"loss_{name}"] = weight * loss.mean()
        return losses

    def task_losses(self, overviews: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """(N,) how hard the task head finds each of these (N, H, W, 3) uint8 images."""
        return cross_entropy(self.heads["task"](to_batch(overviews)), labels)

    def _random_marks(self, labels: torch.Tensor) -> torch.Tensor:
        if self.task == "cls":
            return torch.randint_like(labels, self.num_marks)
        by_class = torch.randint(self.num_marks, (len(labels), IGNORE + 1), device=labels.device)
        by_class[torch.rand(by_class.shape, device=labels.device) < UNMARKED_SEGMENTS] = NONE
        by_class[:, IGNORE] = NONE
        return by_class.gather(1, labels.flatten(1).long()).view(labels.shape)
