"""Harder audits on CIFAR-10. Finished steps are kept in OUT, so the same command resumes.

timm: a 20-class set in folders named 1 to 20. A timm model trains on folders 1 to 10.
host: a competition host marks only the test split, and audits two entries.
leak: what someone without the key can learn from the release in OUT.
"""

import argparse
from pathlib import Path

import timm
import timm.data
import torch
from detection import ROOT, logged, release, train
from keyless import search
from torchvision import transforms

import ubias_mm
from ubias_mm.datasets.layouts import read_source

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


def measure_leak(data: Path, out: Path) -> None:
    release(data, out)
    print(search(out))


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
