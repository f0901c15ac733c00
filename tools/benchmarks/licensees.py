"""Is the licensee who leaked named, out of 100, from found files and from a fine-tuned model?

Finished steps are kept in OUT, so the same command resumes.
"""

import argparse
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from classifiers import Classifier, read_split
from detection import key_in
from PIL import Image
from scoreboard_rows import FINE_TUNED

import ubias_mm
from ubias_mm.datasets import ledger
from ubias_mm.datasets.coverage import locate_in_key, read_covered_split
from ubias_mm.datasets.folders import image_paths
from ubias_mm.parallel import parallel_map

NAMES = [f"Licensee {number}" for number in range(100)]
CASES = {
    "one": (1, False),
    "two mixed": (2, False),
    "three mixed": (3, False),
    "two averaged": (2, True),
    "three averaged": (3, True),
}
FOUND, STRANGERS, DRAWS = 40, 160, 10


def leak(copies: Sequence[Path], averaged: bool, out: Path, seed: int) -> Path:
    """The training split, as these licensees would pool their copies."""
    random = np.random.default_rng(seed)
    for path in sorted(copies[0].glob("train/*/*")) if not out.exists() else ():
        files = [copy / path.relative_to(copies[0]) for copy in copies]
        (target := out / path.relative_to(copies[0])).parent.mkdir(parents=True, exist_ok=True)
        if averaged and len({file.read_bytes() for file in files}) > 1:
            mean = np.mean([np.asarray(Image.open(file)) for file in files], axis=0)
            Image.fromarray(mean.round().astype(np.uint8)).save(target, "PNG")
        else:
            shutil.copy(files[random.integers(len(files))], target)
    return out


def trace_degraded(files: Sequence[Path], key: ubias_mm.Key) -> ubias_mm.Trace:
    """Renamed, at half size, and as JPEG 60."""
    with tempfile.TemporaryDirectory() as folder:
        for number, file in enumerate(files):
            image = Image.open(file)
            half = image.resize((image.width // 2, image.height // 2))
            half.save(Path(folder, f"{number}.jpg"), quality=60)
        return ubias_mm.trace(folder, key)


def outcome(result: ubias_mm.Trace | ubias_mm.Verdict, guilty: int) -> str:
    p_values = [result.licensees[name] for name in NAMES]
    own = ", ".join(f"{p:.0e}" for p in p_values[:guilty])
    return f"{own}; innocents >= {min(p_values[guilty:]):.2g}; {len(result.named)} named"


def time_trace(folder: Path, key: ubias_mm.Key) -> str:
    start = time.monotonic()
    deque(parallel_map(lambda path: Image.open(path).load() and None, image_paths(folder), ""), 0)
    decoded, result = time.monotonic(), ubias_mm.trace(folder, key)
    return (
        f"{result.images:,} other images, {result.matched} matched: decoded in "
        f"{decoded - start:.1f} s, traced in {time.monotonic() - decoded:.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="class folders in train/ and val/")
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--models", nargs="*", choices=CASES, default=list(CASES), metavar="CASE")
    parser.add_argument("--crowd", type=Path, help="many other images, to time `trace` on")
    args = parser.parse_args()
    data, out, random = args.data.resolve(), args.out.resolve(), np.random.default_rng(args.seed)
    key = key_in(out, data)
    assert key.twins
    ledger.record(key, [(name, None) for name in NAMES])
    copies = [out / name for name in NAMES[:3]]
    for copy in (copy for copy in copies if not copy.exists()):
        ubias_mm.mark(data, copy, key, licensee=copy.name)
    source, has_twins = read_covered_split(key, data), key.twins.changed(key)
    rows = zip(source.samples, locate_in_key(key, source, data), strict=True)
    twins = np.array([Path(s.path).relative_to(data) for s, row in rows if has_twins[row]])
    strangers = np.array(sorted(data.glob("val/*/*")))
    print("The originals:", outcome(ubias_mm.trace(data, key), 0))
    if args.crowd:
        print(time_trace(args.crowd, key))

    for case, (guilty, averaged) in CASES.items():
        leaked = leak(copies[:guilty], averaged, out / case, args.seed)
        print(f"{case}, all files:", outcome(ubias_mm.trace(leaked, key), guilty))
        found = [
            trace_degraded(
                [
                    *(leaked / name for name in random.choice(twins, FOUND, replace=False)),
                    *random.choice(strangers, STRANGERS, replace=False),
                ],
                key,
            )
            for _ in range(DRAWS)
        ]
        best = sorted(min(trace.licensees[name] for name in NAMES[:guilty]) for trace in found)
        framed = sum(name not in NAMES[:guilty] for trace in found for name in trace.named)
        print(f"{case}, {FOUND} degraded files:", *(f"{p:.0e}" for p in best), f"({framed} framed)")
        if case in args.models:
            model = Classifier(FINE_TUNED, len(key.classes), args.seed)
            model.train_once(out / f"{case}.pth", *read_split(leaked, "train"))
            answers = out / f"{case}.csv"
            if not answers.exists():
                ubias_mm.verify(key, model=model, save_answers=answers)
            start, verdict = time.monotonic(), ubias_mm.verify(key, answers=answers)
            seconds = time.monotonic() - start
            print(f"{case}, a model:", outcome(verdict, guilty), f"in {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main()
