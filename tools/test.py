"""Evaluate a checkpoint, with the watermark metrics if the config has the verification hook."""

from pathlib import Path

from mmengine.dist import is_main_process
from mmengine.fileio import dump

from ubias_cli import StrictParser
from ubias_mm.engine.launch import add_arguments, build_runner, launched
from ubias_mm.errors import UbiasError


def main() -> None:
    parser = StrictParser(description=__doc__)
    add_arguments(parser)
    parser.add_argument("checkpoint", help="the weights to evaluate")
    parser.add_argument("--out", help="a JSON file for the metrics")
    args = parser.parse_args()
    with launched(args) as cfg:
        if not Path(args.checkpoint).is_file():
            raise UbiasError(f"{args.checkpoint}: no such checkpoint. Check the path.")
        cfg.load_from, cfg.resume = args.checkpoint, False
        if args.amp:
            cfg.test_cfg.fp16 = True
        metrics = build_runner(cfg).test()
        if args.out and is_main_process():
            dump(metrics, args.out, file_format="json")


if __name__ == "__main__":
    main()
