"""A histogram of `watermark/mAcc` over many runs, with the paper's threshold."""

import argparse
import json
from pathlib import Path

from common import parser_for, run

from ubias_mm import Key, UbiasError
from ubias_mm.visualization.analysis import save_histogram

METRIC = "watermark/mAcc"


def last_logged(path: Path) -> float:
    """From a work directory, or from the file that `tools/test.py --out` wrote."""
    logs = sorted(path.glob("*/vis_data/scalars.json")) if path.is_dir() else [path]
    try:
        records = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
        return [record[METRIC] for record in records if METRIC in record][-1]
    except (OSError, ValueError, IndexError) as error:
        raise UbiasError(
            f"{path}: it holds no {METRIC}. Give a run that had WatermarkVerificationHook."
        ) from error


def draw(args: argparse.Namespace, key: Key) -> None:
    groups = {"Clean models": args.clean, "Cheating models": args.cheating}
    runs = {name: list(map(last_logged, paths)) for name, paths in groups.items()}
    save_histogram(args.out, runs, 100 * key.class_marks.paper_threshold(key.task))


if __name__ == "__main__":
    parser = parser_for(__doc__, images=False)
    for flag in ("--clean", "--cheating"):
        parser.add_argument(flag, type=Path, nargs="+", required=True, metavar="RUN")
    run(parser, draw)
