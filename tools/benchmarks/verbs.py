"""Each verb's time, by command and in Python, for a dataset and its key. Leave the machine idle.

`mark` is held against decoding and encoding the dataset, and `verify` against its suspect's own
time. That suspect is an untrained ResNet-18 under ONNX Runtime. The scoreboard times `fit`.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from timing import UBIAS, recode, side_by_side
from torchvision.models import resnet18

import ubias_mm

_BATCH = 16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("key", type=Path, help="for classification")
    parser.add_argument("--size", type=int, default=128, help="the suspect's input")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as out:
        time_verbs(args.data.resolve(), args.key, args.size, Path(out))


def time_verbs(data: Path, key: Path, size: int, out: Path) -> None:
    fresh, facts = (out / str(number) for number in count()), ubias_mm.Key.load(key)
    model, batch = out / "suspect.onnx", torch.zeros(_BATCH, 3, size, size)
    network = resnet18(num_classes=len(facts.classes)).eval()
    torch.onnx.export(network, (batch,), model, dynamic_shapes=[{0: "images"}], verbose=False)
    session = onnxruntime.InferenceSession(model)
    ubias_mm.mark(data, out / "release", key)
    queries = ubias_mm.verify(key, model=model, save_answers=out / "answers.csv").queries

    def suspect() -> None:
        for _ in range(queries // _BATCH):
            session.run(None, {session.get_inputs()[0].name: np.asarray(batch)})

    def show(
        verb: str,
        paths: Callable[[], list[Path]],
        bare: Callable[[], Any] | None = None,
        **flags: Path,
    ) -> None:
        def command() -> None:
            named = [part for name, value in flags.items() for part in (f"--{name}", value)]
            subprocess.run([*UBIAS, verb, *paths(), *named], check=True, capture_output=True)

        function = partial(getattr(ubias_mm, verb), **flags)
        times = side_by_side(command, lambda: function(*paths()), *filter(None, [bare]))
        against = (
            f"{times[2]:.1f} s: {times[0] / times[2]:.2f}, {times[1] / times[2]:.2f}"
            if bare
            else ""
        )
        name = " --".join([verb, *flags.keys() - {"key"}])
        print(f"| {name} | {times[0]:.1f} s | {times[1]:.1f} s | {against} |", flush=True)

    print("| Verb | Command | Python | Bare work, and both ratios |\n|---|---|---|---|")
    show("mark", lambda: [data, next(fresh)], lambda: recode(data, next(fresh)), key=key)
    show("verify", list, suspect, key=key, model=model)
    show("verify", list, key=key, answers=out / "answers.csv")
    show("probes", lambda: [next(fresh)], key=key)
    show("trace", lambda: [out / "release"], key=key)
    show("info", lambda: [key])


if __name__ == "__main__":
    main()
