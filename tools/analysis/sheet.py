"""A sheet of images, their auxiliary pictures, the marked images and the residuals."""

import argparse
from itertools import islice

import numpy as np
from common import examples, parser_for, run

from ubias_mm import Key
from ubias_mm.visualization.analysis import save_grid
from ubias_mm.visualization.sheet import DIFFERENCE_GAIN, difference
from ubias_mm.watermark.network_marks import NetworkEmbedder


def draw(args: argparse.Namespace, key: Key) -> None:
    chosen = list(islice(examples(args, key, 1), 10))
    rows = {"Image": [example.image for example in chosen]}
    if isinstance(key.class_marks.embedder, NetworkEmbedder):
        rows["Auxiliary"] = [
            key.class_marks.embedder.picture(e.marks, e.image.shape, e.variation[0]).astype(
                np.uint8
            )
            for e in chosen
        ]
    rows["Marked"] = [example.marked for example in chosen]
    rows[f"Residual,\ntimes {DIFFERENCE_GAIN}"] = [difference(e.image, e.marked) for e in chosen]
    save_grid(args.out, rows, [key.classes[example.label] for example in chosen])


if __name__ == "__main__":
    run(parser_for(__doc__), draw)
