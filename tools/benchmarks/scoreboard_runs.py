"""One run of a scoreboard row: a release, a suspect and its audit. Finished steps are kept."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import filelock
import keyless
import numpy as np
from classifiers import DEVICE, Classifier, Recipe, read_split
from derived_data import dataset
from evasions import INTERFACES, Asked, Haul, as_labels
from methods import Method, Result, Ubias
from records import kept
from rivals.huang import Huang
from rivals.perturbing import PHOTO_BUDGET
from rivals.radioactive import Radioactive
from scoreboard_rows import OURS, ROWS, Row
from segmenters import Segmenter

BUDGETS = (125, 250, 500, 1000, 2000, 4000)
_PRACTICE_RATE = 0.3
# The papers' 90 steps take hours on a CPU. 16 are what `fit` spends.
_RIVALS_STEPS = 90 if DEVICE == "cuda" else 16


@dataclass
class Board:
    """Run 0 of a row is its clean model. Each later one has a new key, and its number as seed."""

    data: Path
    out: Path
    cfg_options: Mapping[str, Any] = field(default_factory=dict)

    def dataset(self, row: Row) -> Path:
        return dataset(row.data, self.data, self.out / "data")

    def method(self, row: Row) -> Method:
        split = "trainval" if isinstance(row.suspect, Segmenter) else None
        # Five classes need 18 marks to reach a verdict, so the DWN has two auxiliary sets.
        sets = [self.data / "fashion-mnist", self.data / "cifar10"]
        paper = dict(preset="paper-small", auxiliary=sets, auxiliary_classes=18)
        paper |= asdict(PHOTO_BUDGET)
        methods: dict[str, Method] = {
            OURS: Ubias(dict(split=split, cfg_options=self.cfg_options)),
            "dwn": Ubias(paper),
            "radioactive": Radioactive(_RIVALS_STEPS),
            "huang": Huang(_RIVALS_STEPS),
            "radioactive-psnr": Radioactive(_RIVALS_STEPS, psnr_only=True),
            "huang-psnr": Huang(_RIVALS_STEPS, psnr_only=True),
        }
        return methods[row.method]

    def release_folder(self, row: Row, run: int) -> Path:
        return self.out / f"releases/{row.data}-{row.rate or 'default'}-{row.method}-{run}"

    def run_folder(self, name: str, run: int) -> Path:
        if run == 0:  # Rows that differ only in their release share a clean model.
            mine = ROWS[name].data, ROWS[name].suspect
            name = next(n for n, row in ROWS.items() if (row.data, row.suspect) == mine)
        return self.out / f"runs/{name}-{run}"

    def result(self, name: str, run: int) -> Result | None:
        path = self.run_folder(name, run) / "result.json"
        return json.loads(path.read_text()) if path.exists() else None

    def results(self, name: str) -> dict[int, Result]:
        runs = sorted(
            int(p.parent.name.rpartition("-")[2]) for p in self.out.glob("runs/*/result.json")
        )
        return {run: result for run in runs if run and (result := self.result(name, run))}

    def run(self, name: str, run: int, wait: bool = False) -> None:
        """Do a run, unless it is done or another process has it."""
        row, folder = ROWS[name], self.run_folder(name, run)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with filelock.FileLock(folder / "lock", timeout=-1 if wait else 0):
                if not self.result(name, run):
                    if earlier := row.teacher or row.start:
                        self.run(earlier, run, wait=True)
                    kept(folder / "result.json", partial(self._train_and_audit, name, run))
                    print(name, run, "done", flush=True)
        except filelock.Timeout:
            return

    def _train_and_audit(self, name: str, run: int) -> Result:
        row, result = ROWS[name], dict(device=DEVICE)
        data, released = self.dataset(row), self.release_folder(row, run)
        if run:
            with filelock.FileLock(released / "lock"):
                result |= self.method(row).release(data, released, row.rate)
        taken = released / "marked" if run else data
        if isinstance(row.suspect, Segmenter):
            result["score"] = row.suspect.train(taken, data, self.run_folder(name, run), run)
        else:
            result |= self._train_classifier(name, run, row.suspect, taken)
        return result | self.audit(name, run, released) if run else result

    def _train_classifier(self, name: str, run: int, recipe: Recipe, taken: Path) -> Result:
        row = ROWS[name]
        images, targets = read_split(taken, "train")
        model = Classifier(recipe, targets.max() + 1, run)
        suspicions = partial(self.suspicions, row, run)
        haul = Haul(images, targets, self.dataset(row), model.random, suspicions)
        haul = row.take(haul) if row.take else haul
        if row.start:
            model.load(self.run_folder(row.start, run) / "weights.pth")
        targets = (
            self.classifier(row.teacher, run).scores(haul.images) if row.teacher else haul.targets
        )
        model.train_once(self.run_folder(name, run) / "weights.pth", haul.images, targets)

        images, labels = read_split(haul.data, "test" if (haul.data / "test").exists() else "val")
        images = list(map(row.serve, images))
        asked = Asked(model, images, model.scores(images))

        def accuracy(scores: np.ndarray) -> float:
            return float(100 * np.mean((np.nan_to_num(scores).argmax(1) == labels)[haul.unseen]))

        result: Result = dict(score=accuracy(asked.scores))
        if row.start:
            result["careless_score"] = accuracy(self.classifier(row.start, run).scores(images))
        if row.interfaces:
            result["interface_scores"] = {n: accuracy(ask(asked)) for n, ask in INTERFACES.items()}
        return result

    def classifier(self, name: str, run: int) -> Classifier:
        recipe = ROWS[name].suspect
        assert isinstance(recipe, Recipe)
        return Classifier.trained(recipe, self.run_folder(name, run) / "weights.pth", run)

    def suspicions(self, row: Row, run: int) -> keyless.Suspicions:
        """The cheat practises on the split val, with a key of its own."""
        data, released = self.dataset(row), self.release_folder(row, run)

        def search() -> Result:
            options = dict(split="val", cfg_options=self.cfg_options)
            Ubias(options).release(data, released / "practice", _PRACTICE_RATE)
            found = keyless.search(released / "marked", data, released / "practice/marked")
            changed = keyless.changed_images(data, released / "marked", "train")
            return {
                name: dict(values=values.tolist(), ratio=keyless.times_chance(values, changed))
                for name, values in found.items()
            }

        with filelock.FileLock(released / "search-lock"):
            found = kept(released / "keyless.json", search)
        return {name: np.array(entry["values"]) for name, entry in found.items()}

    def audit(self, name: str, run: int, released: Path, thorough: bool = True) -> Result:
        """The p-value from scores, and then from labels alone, fewer queries and each interface."""
        row, folder = ROWS[name], self.run_folder(name, run)
        if isinstance(row.suspect, Segmenter):
            return row.suspect.audit(folder, released, [500] if thorough else [])
        method, data, model = self.method(row), self.dataset(row), self.classifier(name, run)
        with filelock.FileLock(released / "lock"):
            probes = list(map(row.serve, method.probes(data, released)))
        if not (saved := folder / f"{released.name}-scores.npy").exists():
            np.save(saved, model.scores(probes))
        scores, test = np.load(saved), partial(method.test, data, released)
        budgets = BUDGETS if thorough and not row.careless else ()
        result, *fewer = test(scores, [None, *budgets])
        if thorough:
            result["p_labels"] = test(as_labels(scores), [None])[0]["p"]
            result["p_at"] = {n: found["p"] for n, found in zip(budgets, fewer, strict=True)}
        if thorough and row.interfaces:
            result["interfaces"] = {
                n: test(ask(Asked(model, probes, scores)), [None])[0]
                for n, ask in INTERFACES.items()
            }
        return result

    def clean_p_values(self) -> dict[Path, float]:
        """Of each clean model under every default key of its dataset."""
        found = {}
        for name, row in ROWS.items():
            releases = self.out.glob(f"releases/{row.data}-[0d]*-{OURS}-*/release.json")
            for released in [p.parent for p in releases if row.clean and self.result(name, 0)]:
                path = self.run_folder(name, 0) / f"{released.name}.json"
                found[path] = kept(path, partial(self.audit, name, 0, released, False))["p"]
        return found
