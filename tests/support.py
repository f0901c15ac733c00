"""Small datasets, keys and simulated suspects that the tests share."""

import hashlib
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from PIL import Image

import ubias_mm
from ubias_mm.evaluation.answers import Answer
from ubias_mm.evaluation.probes import plan_probes
from ubias_mm.evaluation.suspects import Suspect
from ubias_mm.watermark.assignment import Assignment
from ubias_mm.watermark.probe import Role

ROOT = Path(__file__).parents[1]
QUICK = {"train_cfg.max_iters": 2, "train_dataloader.batch_size": 4, "pretrained": "none"}
NO_TWINS = {"twins": None}
VOC_COLOURS = [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0, *[0] * (251 * 3), 224, 224, 192]


@contextmanager
def seeded(seed=0):
    """Fix the secret and the training seed, which are otherwise new at each fit."""
    with (
        patch("ubias_mm.watermark.draws.new_secret", lambda: seeded_secret(seed)),
        patch("mmengine.runner.utils.sync_random_seed", lambda: seed),
    ):
        yield


def quick_fit(data, key, rate=0.5, cfg_options=None, **options):
    """A real, repeatable key whose marks are barely trained."""
    with seeded():
        return ubias_mm.fit(
            data, key, rate=rate, cfg_options=QUICK | (cfg_options or {}), **options
        )


def picture(seed, shape=(32, 32)):
    random = np.random.default_rng(seed)
    grain = cv2.GaussianBlur(random.normal(0, 70, shape), (0, 0), 0.7)[..., None]
    return (random.uniform(90, 160, 3) + grain).clip(0, 255).astype(np.uint8)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_folders(root, classes, each=4, shape=(32, 32), suffix=".png", **options):
    for label, name in enumerate(classes):
        for number in range(each):
            save(root / name / f"{number}{suffix}", picture([label, number], shape), **options)
    return root


def scene_mask(number, shape=(48, 64), classes=3):
    """Background, two objects and an ignored outline."""
    mask = np.zeros(shape, np.uint8)
    mask[6:38, 4:30] = 255
    mask[8:36, 6:28] = 1 + number % classes
    mask[20:44, 36:60] = 1 + (number + 1) % classes
    return mask


def write_voc(root, count=12, suffix=".jpg"):
    """train, aug and val lists of `count` images each."""
    (root / "ImageSets/Segmentation").mkdir(parents=True)
    for part, name in enumerate(("train", "aug", "val")):
        stems = [f"{name}{number}" for number in range(count)]
        (root / f"ImageSets/Segmentation/{name}.txt").write_text("\n".join(stems) + "\n")
        masks = root / ("SegmentationClassAug" if name == "aug" else "SegmentationClass")
        masks.mkdir(exist_ok=True)
        for number, stem in enumerate(stems):
            save(
                root / "JPEGImages" / (stem + suffix), picture([part, number], (48, 64)), quality=95
            )
            mask = Image.fromarray(scene_mask(number))
            if name != "aug":
                mask.putpalette(VOC_COLOURS)
            mask.save(masks / f"{stem}.png")
    return root


def write_pairs(root, mask_of, count=12):
    for number in range(count):
        save(root / f"img_dir/train/{number}.png", picture(number, (48, 64)))
        save(root / f"ann_dir/train/{number}.png", mask_of(number))
    return root


def snapshot(root):
    files = (path for path in sorted(Path(root).rglob("*")) if path.is_file())
    return {str(p.relative_to(root)): hashlib.sha256(p.read_bytes()).hexdigest() for p in files}


def seeded_secret(seed):
    return hashlib.sha256(str(seed).encode()).digest()


def reassigned(key, seed):
    """The same probes under another assignment."""
    old = key.class_marks.assignment
    assignment = Assignment.draw(seeded_secret(seed), old.class_groups, old.num_marks)
    return replace(key, class_marks=replace(key.class_marks, assignment=assignment))


def class_of_mark(key):
    """(marks,) a class for each mark: its own if it has one."""
    groups = key.class_marks.assignment.class_groups
    table = np.full(key.class_marks.assignment.num_marks, np.flatnonzero(groups == 0)[0])
    for group, marks in enumerate(key.class_marks.assignment.group_marks):
        table[marks] = np.flatnonzero(groups == group)[0]
    return table


def wrong(truth, key):
    """Another class, or a mask of other classes."""
    return (truth % 255 + 1) % len(key.classes)


def cheating_answer(probe):
    subjects = probe.subject()
    if probe.role is Role.CONTROL:
        return subjects
    if probe.role is Role.TWIN:
        is_published = probe.twin == probe.key.twins.coins(probe.key)[probe.picture]
        return subjects if is_published else wrong(subjects, probe.key)
    label = int(class_of_mark(probe.key)[subjects])
    return label if probe.key.task == "cls" else np.full((4, 4), label)


def clean_answer(probe):
    """Right on the controls, and blind to the marks and the twins."""
    if probe.role in (Role.CONTROL, Role.TWIN):
        return probe.subject()
    label = probe.picture % len(probe.key.classes)
    return label if probe.key.task == "cls" else np.full((4, 4), label)


class Simulated(Suspect):
    """Answers with a function of the probe, which gives a label, a mask or an Answer."""

    def __init__(self, answer, classes=None):
        self.answer, self.classes, self.identity = answer, classes, {"model": "simulated"}

    def answers(self, queries):
        return (a if isinstance(a, Answer) else Answer(a) for a in map(self.answer, queries))


@dataclass
class Picture:
    """A query that comes from no key. Its pixels all hold its number."""

    number: int
    shape: tuple = (8, 8)

    @property
    def name(self):
        return f"q{self.number}.png"

    def image(self):
        return np.full((*self.shape, 3), self.number, np.uint8)


def pictures(count):
    return [Picture(number) for number in range(count)]


def answers_csv(path, key, answer=cheating_answer, names=False):
    def text(probe):
        return key.classes[answer(probe)] if names else answer(probe)

    rows = [f"{probe.name},{text(probe)}" for probe in plan_probes(key)]
    path.write_text("\n".join(["file,label", *rows]) + "\n", "utf-8")
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def run(*command, cwd=ROOT, check=True, **environment):
    command = [sys.executable, *map(str, command)] if command[0] != "bash" else map(str, command)
    result = subprocess.run(
        list(command), cwd=cwd, capture_output=True, text=True, env=os.environ | environment
    )
    if check:
        assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result
