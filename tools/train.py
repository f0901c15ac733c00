"""Train a classifier, a segmenter or a DWN from a config. A DWN run ends by writing a key."""

from ubias_cli import StrictParser
from ubias_mm.compat import amp_wrapper_type
from ubias_mm.engine.launch import add_arguments, build_runner, launched


def main() -> None:
    parser = StrictParser(description=__doc__)
    add_arguments(parser)
    parser.add_argument(
        "--resume",
        nargs="?",
        const="auto",
        help="continue from this checkpoint, or from the latest one in the work directory",
    )
    args = parser.parse_args()
    with launched(args) as cfg:
        if args.amp:
            cfg.optim_wrapper.type = amp_wrapper_type()
        if args.resume:
            cfg.resume = True
            cfg.load_from = None if args.resume == "auto" else args.resume
        build_runner(cfg).train()


if __name__ == "__main__":
    main()
