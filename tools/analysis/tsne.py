"""t-SNE of the last layer's features, for benign and for watermark-only inputs."""

import argparse

import numpy as np
import torch
from common import classifiers, examples, network_input, parser_for, run
from sklearn.manifold import TSNE

from ubias_mm import Key
from ubias_mm.evaluation.suspects.mm_model import MMSuspect
from ubias_mm.visualization.analysis import save_scatter


@torch.no_grad()
def features(suspect: MMSuspect, key: Key, images: list[np.ndarray]) -> np.ndarray:
    """What goes into the last linear layer."""
    found = []
    last = [m for m in suspect.model.modules() if isinstance(m, torch.nn.Linear)][-1]
    with last.register_forward_pre_hook(lambda _, inputs: found.append(inputs[0].flatten(1).cpu())):
        for start in range(0, len(images), 64):
            suspect.model(network_input(suspect, key, images[start : start + 64]))
    return torch.cat(found).numpy()


def draw(args: argparse.Namespace, key: Key) -> None:
    models, chosen = classifiers(args, key), list(examples(args, key, args.each))
    only_marks = chosen[::4]
    images = [e.image for e in chosen] + [e.watermark_only for e in only_marks]
    tsne = TSNE(perplexity=min(30, len(images) / 4), random_state=0)
    points = {name: tsne.fit_transform(features(m, key, images)) for name, m in models.items()}
    labels = np.array([example.label for example in chosen + only_marks])
    save_scatter(args.out, points, labels, np.arange(len(images)) < len(chosen), key.classes)


if __name__ == "__main__":
    parser = parser_for(__doc__, models=True)
    parser.add_argument("--each", type=int, default=80, help="images of each class")
    run(parser, draw)
