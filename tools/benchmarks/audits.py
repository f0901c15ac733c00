"""Harder audits on CIFAR-10. Finished steps are kept in OUT, so the same command resumes.

timm: a 20-class set in folders named 1 to 20. A timm model trains on folders 1 to 10.
host: a competition host marks only the test split, and audits two entries.
leak: what someone without the key can learn from the release in OUT.
"""

import argparse
from pathlib import Path

import numpy as np
import timm
import timm.data
import torch
from detection import ROOT, logged, release, train
from numpy.lib.stride_tricks import sliding_window_view
from scipy.cluster.vq import kmeans2
from scipy.optimize import linear_sum_assignment
from torchvision import transforms

import ubias_mm
from ubias_mm.datasets.layouts import read_source
from ubias_mm.models.hiders.base import GREEN_MAGENTA

SMALL_CNN = ROOT / "configs/classification/small-cnn_cifar10.py"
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
    for split in ("train", "test"):
        for sample in read_source(out / "marked", split).samples:
            path = Path(sample.path)
            link(path, out / "both/train" / path.parent.name / f"{split}-{path.name}")
    for name, root, epochs in (("train-and-test", out / "both", 14), ("clean", data, 8)):
        length = (f"train_cfg.{entry}={epochs}" for entry in ("max_epochs", "val_interval"))
        checkpoint = train(SMALL_CNN, root, data, out / name, 0, *length)
        verdict = ubias_mm.verify(out / "owner.key", model=SMALL_CNN, checkpoint=checkpoint)
        show(f"{name} (accuracy {logged(out / name, 'accuracy/top1'):.2f})", verdict)
    measure_leak(data, out)


def _fringe_of(windows: np.ndarray, tint: np.ndarray) -> np.ndarray:
    """The kernel that best predicts an image's tint from its brightness."""
    inputs = windows.reshape(-1, 25) - windows.reshape(-1, 25).mean(axis=1, keepdims=True)
    variances = inputs.T @ inputs / len(inputs)
    return np.sqrt(variances.trace()) * np.linalg.solve(
        variances + 10 * np.eye(25), inputs.T @ (tint.ravel() - tint.mean()) / len(inputs)
    )


def measure_leak(data: Path, out: Path) -> None:
    """Find the images with fringes and cluster their kernels. The key only scores the result."""
    release(data, out)
    key = ubias_mm.Key.load(out / "owner.key")
    samples, marked = read_source(out / "marked", key.split).samples, key.index.strengths > 0
    labels = np.array([sample.label for sample in samples])
    images = np.stack([sample.read().pixels for sample in samples])
    windows = sliding_window_view(images.mean(axis=3, dtype=np.float32), (5, 5), (1, 2))
    tints = images[:, 2:-2, 2:-2] @ GREEN_MAGENTA.astype(np.float32)
    features = np.stack([_fringe_of(*pair) for pair in zip(windows, tints, strict=True)])
    found = np.argsort(-np.linalg.norm(features, axis=1))[: marked.sum()]
    features = features[found] / np.linalg.norm(features[found], axis=1, keepdims=True)
    _, clusters = kmeans2(features, 10, iter=50, minit="++", seed=0)
    table = np.zeros((10, 10), int)
    np.add.at(table, (clusters, labels[found]), 1)
    right = table[linear_sum_assignment(table, maximize=True)].sum()
    print(
        f"Of the {len(found):,} images that look most marked, {marked[found].mean():.0%} are. "
        f"With each cluster named rightly, {right / len(found):.0%} of them get their hidden "
        f"label (chance: 10%), which is {right / len(labels):.0%} of the split."
    )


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
