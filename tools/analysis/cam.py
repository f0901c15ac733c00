"""Where a clean and a cheating model look for the true class (Grad-CAM)."""

import argparse
from itertools import islice

import torch
from common import classifiers, examples, network_input, parser_for, run
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.image import show_cam_on_image
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

from ubias_mm import Key, UbiasError
from ubias_mm.datasets.images import resize
from ubias_mm.visualization.analysis import save_grid


def layer_of(model: torch.nn.Module, name: str | None) -> torch.nn.Module:
    """The named module, or else the block around the last batch norm."""
    modules = dict(model.named_modules())
    norms = [path for path, module in modules.items() if isinstance(module, torch.nn.BatchNorm2d)]
    name = name or (norms[-1].rpartition(".")[0] if norms else None)
    if name not in modules:
        raise UbiasError(f"The model has no module {name!r}. Name a feature map with --layer.")
    return modules[name]


def draw(args: argparse.Namespace, key: Key) -> None:
    models, chosen = classifiers(args, key), list(islice(examples(args, key, 1), 10))
    inputs = {
        "Benign": [example.image for example in chosen],
        "Marked": [example.marked for example in chosen],
        "Watermark only": [example.watermark_only for example in chosen],
    }
    targets, rows = [ClassifierOutputTarget(example.label) for example in chosen], {}
    for kind, images in inputs.items():
        rows[kind] = images
        for name, suspect in models.items():
            with GradCAM(suspect.model, [layer_of(suspect.model, args.layer)]) as cam:
                heat = cam(network_input(suspect, key, images), targets)
            rows[f"{name},\n{kind.lower()}"] = [
                show_cam_on_image(image / 255, resize(values, image.shape[:2]).clip(0, 1), True)
                for image, values in zip(images, heat, strict=True)
            ]
    save_grid(args.out, rows, [key.classes[example.label] for example in chosen])


if __name__ == "__main__":
    parser = parser_for(__doc__, models=True)
    parser.add_argument("--layer", help="a module that gives a feature map")
    run(parser, draw)
