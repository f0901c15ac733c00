"""Harder audits on CIFAR-10. Finished steps are kept in OUT, so the same command resumes.

timm: a 20-class set in folders named 1 to 20. A timm model trains on folders 1 to 10.
host: a competition host marks only the test split, and audits two entries.
leak: what someone without the key can learn from the release in OUT.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import timm
import timm.data
import torch
from classifiers import Classifier, read_split
from detection import release
from label_leak import leaked_labels
from scoreboard_rows import CNN
from torchvision import transforms

import ubias_mm
from ubias_mm.datasets.layouts import read_source

TIMM_MODEL, TIMM_EPOCHS = "test_resnet", 12


def link(target: str | Path, name: Path) -> None:
    name.parent.mkdir(parents=True, exist_ok=True)
    if not name.is_symlink():
        name.symlink_to(target)


def show(title: str, verdict: ubias_mm.Verdict) -> None:
    print(
        f"{title}: {verdict.verdict}, p {verdict.p_value:.2g}, controls "
        f"{verdict.control_accuracy:.2f}, classes matched {verdict.class_matching}",
        flush=True,
    )


def train_with_timm(folder: Path, checkpoint: Path) -> None:
    torch.manual_seed(0)
    steps = [transforms.RandomCrop(32, 4), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    dataset = timm.data.ImageDataset(str(folder), transform=transforms.Compose(steps))
    loader = torch.utils.data.DataLoader(dataset, 128, shuffle=True, drop_last=True)
    model = timm.create_model(TIMM_MODEL, num_classes=10)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, TIMM_EPOCHS * len(loader))
    for _ in range(TIMM_EPOCHS):
        for images, labels in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model((images - 0.5) / 0.25), labels).backward()
            optimizer.step()
            schedule.step()
    torch.save(model.state_dict(), checkpoint)


def timm_on_half_of_the_classes(data: Path, out: Path) -> None:
    """The 20 classes are the brighter and the darker images of each of CIFAR-10's."""
    for number, sample in enumerate(read_source(data).samples):
        name = str(1 + sample.label + 10 * int(sample.read().pixels.mean() < 115))
        link(sample.path, out / "data" / name / f"{number}.png")
    print(release(out / "data", out))
    for name in map(str, range(1, 11)):
        link(out / "marked" / name, out / "half" / name)
    if not (checkpoint := out / "timm.pth").exists():
        train_with_timm(out / "half", checkpoint)
    verdict = ubias_mm.verify(
        out / "owner.key", model=TIMM_MODEL, checkpoint=checkpoint, size=32, mean=[0.5], std=[0.25]
    )
    show("timm, on folders 1 to 10 of 20", verdict)


def competition_host(data: Path, out: Path) -> None:
    print(release(data, out, split="test"))
    train, test = (read_split(out / "marked", split) for split in ("train", "test"))
    both = train[0] + test[0], np.concatenate([train[1], test[1]])
    for name, examples, epochs in (("train-and-test", both, 20), ("train", train, CNN.epochs)):
        model = Classifier(replace(CNN, epochs=epochs), classes=10, seed=0)
        model.train_once(out / f"{name}.pth", *examples)
        show(name, ubias_mm.verify(out / "owner.key", model=model))
    measure_leak(data, out)


def measure_leak(data: Path, out: Path) -> None:
    release(data, out)
    print(leaked_labels(out))


def main() -> None:
    audits = dict(timm=timm_on_half_of_the_classes, host=competition_host, leak=measure_leak)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audit", choices=audits)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    audits[args.audit](args.data.resolve(), args.out.resolve())


if __name__ == "__main__":
    main()
