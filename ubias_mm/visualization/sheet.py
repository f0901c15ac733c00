"""A contact sheet of images before and after marking."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from ubias_mm.datasets.release import (
    PRIVATE_MARKER,
    require_outside,
    require_private_place,
    require_replaceable,
    write_private,
)
from ubias_mm.watermark.key import Key
from ubias_mm.watermark.quality import psnr, ssim

DIFFERENCE_GAIN = 10
SHEET_COLUMNS = 8
_SMALLEST_CELL, _LARGEST_CELL = 128, 320
_GAP, _LINE = 8, 24


def difference(original: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """The change as an image, amplified, around mid-grey."""
    return (
        (128 + DIFFERENCE_GAIN * (marked.astype(np.int16) - original)).clip(0, 255).astype(np.uint8)
    )


def require_sheet_place(path: str | Path, key: Key, *published: Path | None) -> None:
    for folder in published:
        require_outside(path, folder, "it would be published with the dataset")
    require_private_place(path, key)
    require_replaceable(Path(path), ".png")


def save_private_sheet(path: str | Path, pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
    """With a note by which `mark` knows it under any name, since it shows originals."""
    (note := PngImagePlugin.PngInfo()).add_text(PRIVATE_MARKER, "")
    _draw(pairs).save(content := io.BytesIO(), "PNG", pnginfo=note)
    write_private(path, content.getvalue())


def save_sheet(path: Path, pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
    _draw(pairs).save(path, "PNG")


def _draw(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> Image.Image:
    """A column for each (original, marked) pair. Large images are cropped, never shrunk."""
    side = min(_LARGEST_CELL, *(min(original.shape[:2]) for original, _ in pairs))
    cell = side * max(1, _SMALLEST_CELL // side)
    titles = ("Original", "Marked", f"Difference, times {DIFFERENCE_GAIN}")
    size = (len(pairs) * (cell + _GAP) + _GAP, len(titles) * (cell + _LINE) + _LINE)
    sheet = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for row, title in enumerate(titles):
        draw.text((_GAP, row * (cell + _LINE) + 5), title, "black", font)
    for column, (original, marked) in enumerate(pairs):
        change = marked.astype(np.int16) - original
        window, left = _most_changed(change, side), _GAP + column * (cell + _GAP)
        for row, image in enumerate((original, marked, difference(original, marked))):
            part = Image.fromarray(image[window]).resize((cell, cell), Image.Resampling.NEAREST)
            sheet.paste(part, (left, row * (cell + _LINE) + _LINE))
        caption = f"{ssim(original, marked):.3f}, {psnr(original, marked):.0f} dB"
        draw.text((left, size[1] - _LINE + 4), f"SSIM {caption}", "black", font)
    return sheet


def _most_changed(change: np.ndarray, side: int) -> tuple[slice, slice]:
    amount = np.abs(change).sum(axis=2)
    top, left = (
        int(np.convolve(amount.sum(axis=axis), np.ones(side), "valid").argmax()) for axis in (1, 0)
    )
    return slice(top, top + side), slice(left, left + side)
