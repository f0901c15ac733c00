"""What the rivals share: a random share of the images, changed within ubias_mm's own budget."""

import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np
import torch
from classifiers import PHOTO_SIDE, Images, read_split
from methods import Result
from public_network import as_batch
from records import kept

from ubias_mm.datasets.images import ImageFile
from ubias_mm.datasets.reencode import as_reopened, encode_like
from ubias_mm.watermark.embedding import add_residual
from ubias_mm.watermark.quality import COLOUR_BUDGET, Budget, measure, summarise

PHOTO_BUDGET = Budget(psnr=36, ssim=0.984)
_SIDE, _BATCH, _FIRST_BOUND, _MOST_BOUND = 160, 32, 4.0, 16
Merit = Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class Rival(ABC):
    """`steps` are those of the search for each image's change.

    The papers' changes are not shaped for SSIM, which stops them well short of the PSNR limit.
    With `psnr_only`, SSIM has no limit.
    """

    signs: ClassVar[Sequence[int]] = (1,)
    steps: int
    psnr_only: bool = False

    @abstractmethod
    def draw(self, classes: int, count: int, random: np.random.Generator) -> np.ndarray:
        """The secret, for `count` changed images."""

    @abstractmethod
    def merit(self, pixels: torch.Tensor, labels: np.ndarray, secret: np.ndarray) -> Merit:
        """What the search raises, as a function of these images' residuals."""

    def sign(self, secret: np.ndarray, place: int) -> int:
        """With which of `signs` the residual of this changed image is published."""
        return 1

    def release(self, data: Path, folder: Path, rate: float | None) -> Result:
        return kept(folder / "release.json", partial(self._release, data, folder, rate or 0.5))

    def _release(self, data: Path, folder: Path, rate: float) -> Result:
        start, random = time.monotonic(), np.random.default_rng()
        paths, (images, labels) = sorted(data.glob("train/*/*")), read_split(data, "train")
        rows = random.permutation(len(paths))[: int(rate * len(paths))]
        secret = self.draw(labels.max() + 1, len(rows), random)
        budget = PHOTO_BUDGET if len(images[0]) >= PHOTO_SIDE else COLOUR_BUDGET
        budget = replace(budget, ssim=0) if self.psnr_only else budget
        residuals: list[np.ndarray] = []
        for batch in np.split(rows, range(_BATCH, len(rows), _BATCH)):
            chosen = [images[row] for row in batch]
            pixels = as_batch(chosen, min(_SIDE, *images[0].shape[:2]))
            merit = self.merit(pixels, labels[batch], secret)
            residuals.extend(_search(chosen, pixels, merit, budget, self.steps))
        seconds = time.monotonic() - start

        shutil.copytree(data / "train", folder / "marked/train", dirs_exist_ok=True)
        qualities = []
        for place, (row, residual) in enumerate(zip(rows, residuals, strict=True)):
            file = ImageFile.read(paths[row])
            full = enlarged(residual, file.pixels)
            reopen = partial(as_reopened, file, keep_planes=True)
            # One strength for every sign, or it would tell which one was published.
            strength = min(
                budget.mark(file.pixels, sign * full, reopen, most=1.25, weakest=0)[0]
                for sign in self.signs
            )
            changed = add_residual(file.pixels, self.sign(secret, place) * full, strength)
            (target := folder / "marked" / paths[row].relative_to(data)).unlink()
            target.write_bytes(encode_like(file, changed, keep_planes=True))
            residual *= strength
            qualities += [measure(file.pixels, reopen(changed))] if strength else []
        stored = dict(rows=rows, labels=labels[rows], residuals=np.stack(residuals), secret=secret)
        np.savez(folder / "secret.npz", allow_pickle=False, **stored)
        return summarise(qualities) | dict(marked=len(rows), images=len(paths), fit_seconds=seconds)


def enlarged(residual: np.ndarray, image: np.ndarray) -> np.ndarray:
    return cv2.resize(residual.astype(np.float32), image.shape[1::-1], None, 0, 0, cv2.INTER_CUBIC)


def _search(
    images: Images, pixels: torch.Tensor, merit: Merit, budget: Budget, steps: int
) -> np.ndarray:
    """(N, side, side, 3) by signed gradients, within a bound on each pixel.

    The papers fix that bound. Here each image's is set, three times, to what spends the budget.
    """
    bounds = pixels.new_full((len(pixels), 1, 1, 1), _FIRST_BOUND)
    shares = 0.3 * torch.randn_like(pixels).sign()
    for step in range(steps):
        (gradient,) = torch.autograd.grad(merit(bounds * shares.requires_grad_()), shares)
        shares = (
            shares.detach() + 3 / steps**0.5 * (1 - step / steps) * gradient.sign() / 2
        ).clamp(-1, 1)
        residuals = (bounds * shares).permute(0, 2, 3, 1).cpu().numpy()
        if step in (steps // 4, steps // 2, 3 * steps // 4):
            spent = [
                budget.spent(image, add_residual(image, enlarged(residual, image), 1))
                for image, residual in zip(images, residuals, strict=True)
            ]
            bounds = (bounds / bounds.new_tensor(spent).sqrt().view_as(bounds)).clamp(
                1, _MOST_BOUND
            )
    return np.ascontiguousarray(residuals)
