"""Which suspects do the defaults catch, which evasions escape, and how do the rivals do?

It fits fresh keys, marks, trains and verifies, and ends with the tables. Finished runs are kept in
OUT, so the same command resumes, and several copies of it share the work.
"""

import argparse
from pathlib import Path

import torch
from mmengine.config import DictAction
from scoreboard_rows import ROWS
from scoreboard_runs import Board
from scoreboard_tables import tables


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds cifar10, fashion-mnist, flowers and voc2007")
    parser.add_argument("out", type=Path)
    parser.add_argument("--tier", choices=("cpu", "gpu"), default="cpu")
    parser.add_argument("--rows", nargs="*", choices=ROWS, metavar="ROW", help="in place of a tier")
    parser.add_argument("--runs", type=int, nargs="*", default=[1, 0], help="0 is the clean one")
    parser.add_argument(
        "--cfg-options", nargs="+", action=DictAction, default={}, help="for fit; use a new OUT"
    )
    args = parser.parse_args()
    if args.tier == "gpu" and not torch.cuda.is_available():
        parser.error("the GPU tier needs a CUDA device")
    board = Board(args.data.resolve(), args.out.resolve(), args.cfg_options)
    tier = [name for name, row in ROWS.items() if row.tier in ("cpu", args.tier)]
    for run in args.runs:
        for name in tier if args.rows is None else args.rows:
            if run or ROWS[name].clean:
                board.run(name, run)
    print(*tables(board), sep="\n")


if __name__ == "__main__":
    main()
