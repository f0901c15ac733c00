"""The scoreboard's segmenters, which train through tools/train.py."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from detection import ROOT, logged, train
from methods import Result, figures
from PIL import Image

import ubias_mm


@dataclass(frozen=True)
class Segmenter:
    """`config` is in configs/segmentation/. `folder` is that of one trained model."""

    config: str
    steps: int

    def train(self, taken: Path, data: Path, folder: Path, seed: int) -> float:
        entries = dict(
            _base_=str(ROOT / "configs/segmentation" / self.config),
            train_cfg=dict(max_iters=self.steps, val_interval=self.steps),
        )
        (config := folder / "suspect.py").write_text(
            "".join(f"{name} = {value!r}\n" for name, value in entries.items())
        )
        train(config, taken, data, folder, seed, mixed=True)
        return logged(folder, "mIoU")

    def audit(self, folder: Path, release: Path, budgets: Sequence[int]) -> Result:
        key = ubias_mm.Key.load(release / "owner.key")
        if not (saved := folder / f"{release.name}-answers").exists():
            config, checkpoint = folder / "suspect.py", folder / f"iter_{self.steps}.pth"
            ubias_mm.verify(key, model=config, checkpoint=checkpoint, save_answers=saved)
        with tempfile.TemporaryDirectory() as bare:
            for path in saved.iterdir():  # Saving again drops the scores.
                Image.open(path).save(Path(bare, path.name))
            return figures(ubias_mm.verify(key, answers=saved)) | dict(
                p_labels=ubias_mm.verify(key, answers=bare).p_value,
                p_at={n: ubias_mm.verify(key, answers=saved, queries=n).p_value for n in budgets},
            )
