"""Marking a plain PyTorch dataset as it loads, for training code without an mm pipeline."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset

from ubias_mm.datasets.images import orientation, turn_back, turn_upright
from ubias_mm.datasets.transforms import EmbedSegWatermark, EmbedWatermark
from ubias_mm.errors import UbiasError
from ubias_mm.watermark.key import Key


class MarkedDataset(Dataset):
    """Gives the items of `dataset`, with the key's images changed as `mark` would change them.

    Args:
        dataset: It gives (image, label or mask, ...) or a mapping, and has no transform of its own.
            An image is PIL's, an (H, W, 3) uint8 RGB array, or a (3, H, W) uint8 tensor.
        transform: Applied to the image, after the mark.
        transforms: Applied to the image and its mask together, as in torchvision.
        licensee: Give this licensee's copy.
        fields: The image's and the label's names, if the items are mappings.

    Example:
        >>> MarkedDataset(ImageFolder("data/train"), "owner.key", transform=augment)
    """

    def __init__(
        self,
        dataset: Any,
        key: str | Path | Key,
        transform: Callable[[Any], Any] | None = None,
        *,
        transforms: Callable[[Any, Any], tuple[Any, Any]] | None = None,
        licensee: str | None = None,
        fields: tuple[str, str] = ("image", "label"),
    ) -> None:
        key = Key.load(key)
        self.dataset, self.fields = dataset, fields
        self.transform, self.transforms = transform, transforms
        self.embed = (EmbedWatermark if key.task == "cls" else EmbedSegWatermark)(key, licensee)
        self.embed.place = "around a dataset that has no transform of its own"

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Any:
        item = self.dataset[index]
        is_mapping = isinstance(item, Mapping)
        if is_mapping and not set(self.fields) <= item.keys():
            raise UbiasError(f"MarkedDataset: give fields=(IMAGE, LABEL), from {list(item)}.")
        image, target = (item[name] for name in (self.fields if is_mapping else (0, 1)))
        image = self._marked(image, target, index)
        if self.transform:
            image = self.transform(image)
        if self.transforms:
            image, target = self.transforms(image, target)
        if is_mapping:
            return {**item, self.fields[0]: image, self.fields[1]: target}
        return (image, target, *item[2:])

    def _marked(self, image: Any, target: Any, index: int) -> Any:
        turn = 1
        if isinstance(image, Image.Image):
            # PIL's loaders leave a photo on its side, and a key knows it upright.
            turn, pixels = orientation(image), np.asarray(image.convert("RGB"))
        elif isinstance(image, torch.Tensor):
            pixels = (image.movedim(0, -1) if image.ndim == 3 else image).numpy()
        else:
            pixels = np.asarray(image)
        if pixels.dtype != np.uint8:
            raise UbiasError(
                f"MarkedDataset cannot mark sample {index}: it is {pixels.dtype}, not an image as "
                "it was loaded. Take the transform off the dataset, and give it to MarkedDataset."
            )
        upright = np.ascontiguousarray(turn_upright(pixels, turn))
        results: dict[str, Any] = dict(img=upright, sample_idx=index, gt_label=target)
        if self.embed.task == "seg":
            results["gt_seg_map"] = np.asarray(target).squeeze().astype(np.uint8)
        if (marked := self.embed.transform(results)["img"]) is upright:
            return image
        marked = turn_back(marked, turn)
        if isinstance(image, torch.Tensor):
            return (
                torch.from_numpy(marked).movedim(-1, 0) if image.ndim == 3 else torch.tensor(marked)
            )
        if not isinstance(image, Image.Image):
            return marked
        result = Image.fromarray(marked).convert(image.mode)
        if image.mode.endswith("A"):
            result.putalpha(image.getchannel("A"))
        result.info = image.info
        return result
