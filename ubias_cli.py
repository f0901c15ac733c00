"""The `ubias` command's arguments.

This lies outside the package so that `ubias --help` need not import torch and the mm stack.
"""

import argparse
import importlib.util
import sys
import traceback
from collections.abc import Sequence
from typing import Any

DATA_HELP = (
    "the dataset's folder (class folders, a label table, parquet shards, VOC, Cityscapes, ADE20K, "
    "or images beside masks), its table or list of labels, or an mm config"
)
PRETRAINED_HELP = "a local copy of the pretrained ResNet-18, or `none` to do without"
_LIGHT_VERBS = ("info", "trace", "probes", "mark", "verify")


class _Once(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, flag: str | None = None) -> None:
        if flag and getattr(namespace, self.dest, self.default) is not self.default:
            raise argparse.ArgumentError(self, "given more than once; keep one")
        setattr(namespace, self.dest, values)


class StrictParser(argparse.ArgumentParser):
    """Refuses a repeated flag, where argparse would silently keep only its last value."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register("action", None, _Once)


class _Version(argparse.Action):
    def __call__(self, parser: Any, *_: Any, **__: Any) -> None:
        from importlib import metadata  # Slow to import, and only this flag needs it.

        try:
            print(f"ubias {metadata.version('ubias_mm')}")
        except metadata.PackageNotFoundError:
            parser.error("ubias_mm is not installed, so it has no version. Install it with pip.")
        parser.exit()


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError("expected NAME=VALUE")
    return name, value


def _add_launcher(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--launcher",
        choices=["none", "pytorch", "slurm", "mpi"],
        help="share the work among the ranks of torchrun, srun or mpirun",
    )


def _add_queries(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--queries", type=int, metavar="N", help="only the key's best N probes")


def _add_test_options(parser: argparse.ArgumentParser, attempts: str) -> None:
    parser.add_argument(
        "--alpha", type=float, help="the chance of a false accusation (default: 1e-5)"
    )
    parser.add_argument("--looks", type=int, metavar="K", help=f"{attempts} that share alpha")
    parser.add_argument(
        "--licensee",
        action="append",
        metavar="NAME",
        help="test this licensee too, beside those in the key's ledger; may be repeated",
    )


def _add_fit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--key", required=True, help="the key file to write; keep it secret")
    parser.add_argument("--rate", type=float, help="the share to mark (default: by dataset size)")
    parser.add_argument("--split", help="the split to cover (default: the training one)")
    parser.add_argument(
        "--task",
        choices=["cls", "multilabel", "seg"],
        help="settle a layout that is refused as ambiguous",
    )
    add = parser.add_argument_group("a table or parquet shards, if its columns are not plain")
    add.add_argument("--image-column", metavar="NAME")
    add.add_argument("--label-column", nargs="+", metavar="NAME", help="or one for each class")
    add.add_argument("--mask-column", metavar="NAME")
    method = parser.add_mutually_exclusive_group()
    method.add_argument(
        "--preset",
        metavar="NAME",
        help="default, tiles, paper, paper-small, paper-tiles, noise-patch, overlay, badnets "
        "or blended",
    )
    method.add_argument("--config", metavar="FILE", help="a DWN config")
    parser.add_argument("--extend", metavar="OLD_KEY", help="add new images to an earlier release")
    parser.add_argument(
        "--auxiliary",
        nargs="+",
        metavar="SET",
        help="the marks' classes: fashion-mnist, mnist, or a folder of idx files or classes",
    )
    parser.add_argument("--auxiliary-classes", type=int, metavar="N", help="use only the first N")
    _add_launcher(parser)
    parser.add_argument("--psnr", type=float, metavar="DB", help="the least PSNR of a marked file")
    parser.add_argument("--ssim", type=float, help="the least SSIM of a marked file")
    parser.add_argument("--pretrained", metavar="FILE", help=PRETRAINED_HELP)
    _add_cfg_options(parser)


def _add_cfg_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        type=_pair,
        metavar="NAME=VALUE",
        help="override config entries",
    )


def _add_mark(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="the dataset that the key was fitted on")
    parser.add_argument("out", metavar="OUT", help="a new or empty folder")
    parser.add_argument("--key", required=True)
    parser.add_argument("--licensee", metavar="NAME", help="write this licensee's own copy")
    parser.add_argument("--json", metavar="FILE", help="also write the summary here")
    parser.add_argument(
        "--measure", type=int, metavar="N", help="marked files to measure (default: a sample)"
    )
    parser.add_argument(
        "--sheet", metavar="FILE.png", help="a private picture of the most distorted images"
    )
    _add_launcher(parser)


def _add_rehearse(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="the dataset that the key was fitted on")
    parser.add_argument("--key", required=True)
    parser.add_argument("--minutes", type=float, help="the time budget (default: 10)")
    parser.add_argument(
        "--sheet",
        metavar="FILE.png",
        default="rehearsal.png",
        help="a picture of the most distorted images (default: %(default)s)",
    )
    parser.add_argument("--pretrained", metavar="FILE", help=PRETRAINED_HELP)
    parser.add_argument("--json", metavar="FILE", help="also write the results here")


def _add_probes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="OUT", help="a new or empty folder")
    parser.add_argument("--key", required=True)
    _add_queries(parser)


def _add_verify(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--key", required=True)
    suspect = parser.add_mutually_exclusive_group(required=True)
    suspect.add_argument(
        "--answers",
        metavar="PATH",
        help="a CSV of file,label or with a score for each class, or a folder of masks or scores",
    )
    suspect.add_argument(
        "--model",
        metavar="M",
        help="an mm config, FILE.onnx, timm:NAME, hf:NAME, a model's folder, FILE.py:FUNCTION or "
        "a URL",
    )
    parser.add_argument("--checkpoint", metavar="C", help="weights for an mm config or a timm name")
    _add_test_options(parser, "suspects and retries")
    _add_queries(parser)

    add = parser.add_argument_group("results").add_argument
    add("--json", metavar="FILE")
    add("--report", metavar="FILE.html", help="a self-contained page that explains the verdict")
    add("--reveal", action="store_true", help="show the assignment and all licensees there")
    add("--save-answers", metavar="PATH", help="keep the answers, in the form that --answers takes")

    add = parser.add_argument_group("the suspect's classes").add_argument
    add("--labels", choices=["name", "index", "foreign"], help="what the labels in --answers are")
    add("--label-map", metavar="FILE", help="a CSV of label,class: its labels to your classes")

    add = parser.add_argument_group("input of an ONNX, timm or Hugging Face model").add_argument
    add("--size", type=int, nargs="+", metavar="PIXELS", help="the side, or height and width")
    add("--mean", type=float, nargs="+", help="subtracted from values in [0, 1]")
    add("--std", type=float, nargs="+", help="they are then divided by this")
    add("--bgr", action="store_true", help="the model takes blue first")

    add = parser.add_argument_group("an HTTP endpoint").add_argument
    add("--label-path", metavar="PATH", help="as in predictions.0.label (default: label)")
    add("--scores-path", metavar="PATH", help="the scores, if they are not beside the label")
    add(
        "--send", choices=["multipart", "raw", "json"], help="how the PNG goes (default: multipart)"
    )
    add("--image-field", metavar="NAME", help="the form or JSON field for it (default: file)")
    add(
        "--header-env",
        type=_pair,
        action="append",
        metavar="HEADER=VARIABLE",
        help="send this header with the value of that environment variable",
    )
    add("--max-rate", type=float, metavar="N", help="requests a second (default: 5)")
    add("--timeout", type=float, metavar="SECONDS", help="for one request (default: 30)")
    add("--retries", type=int, metavar="N", help="repeats of a failed request (default: 5)")
    add("--journal", metavar="FILE", help="where answers are saved (default: beside the key)")


def _add_trace(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a folder of found images, to any depth")
    parser.add_argument("--key", required=True)
    _add_test_options(parser, "sets of files and retries")
    parser.add_argument("--json", metavar="FILE", help="also write the result here")


def _add_info(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("key", metavar="KEY")
    parser.add_argument("--json", metavar="FILE", help="also write the facts here")


def _add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="an MMEngine config file")
    parser.add_argument("--work-dir", metavar="DIR", help="where logs and checkpoints go")
    parser.add_argument("--amp", action="store_true", help="use mixed precision")
    _add_cfg_options(parser)
    _add_launcher(parser)
    parser.add_argument("--local_rank", "--local-rank", type=int, default=0, help=argparse.SUPPRESS)


def _add_train(parser: argparse.ArgumentParser) -> None:
    _add_run(parser)
    parser.add_argument(
        "--resume",
        nargs="?",
        const="auto",
        metavar="CHECKPOINT",
        help="continue from this checkpoint, or from the latest one in the work directory",
    )


def _add_test(parser: argparse.ArgumentParser) -> None:
    _add_run(parser)
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="the weights to evaluate")
    parser.add_argument("--out", metavar="FILE", help="a JSON file for the metrics")


def _add_demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--task", choices=["cls", "seg"], help="(default: cls)")
    parser.add_argument("--out", metavar="DIR", help="a new or empty folder (default: ubias-demo)")


def build_parser() -> argparse.ArgumentParser:
    parser = StrictParser(
        prog="ubias",
        description="Hide marks in an image dataset, and prove that a model trained on it.",
    )
    parser.add_argument(
        "--version", action=_Version, nargs=0, default=argparse.SUPPRESS, help="show the version"
    )
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="COMMAND")
    for name, add_arguments, summary in (
        ("demo", _add_demo, "run the whole story offline, on generated data"),
        ("fit", _add_fit, "make marks and twins for a dataset, and write its key"),
        ("rehearse", _add_rehearse, "train stand-in suspects: will they be caught, at what cost?"),
        ("mark", _add_mark, "write the marked copy to publish"),
        ("probes", _add_probes, "write the images to put to a suspect"),
        ("verify", _add_verify, "test a suspect's answers and give a verdict"),
        ("trace", _add_trace, "tell whose copy some found files are from"),
        ("info", _add_info, "print all that is not secret about a key"),
        ("train", _add_train, "train a classifier, a segmenter or a DWN from an mm config"),
        ("test", _add_test, "evaluate a checkpoint with an mm config"),
    ):
        # Flags that are not given are left out, so the Python functions' defaults apply.
        add_arguments(
            verbs.add_parser(
                name, help=summary, description=summary, argument_default=argparse.SUPPRESS
            )
        )
    return parser


def _with_cause(error: BaseException) -> str:
    """Packages wrap a failed import in errors of their own, which seldom say what failed."""
    cause = error
    while earlier := cause.__cause__ or (None if cause.__suppress_context__ else cause.__context__):
        cause = earlier
    frames = traceback.extract_tb(cause.__traceback__)
    places = [f"{f.filename}, line {f.lineno}" for f in frames if not f.filename.startswith("<")]
    where = f" ({places[-1]})" if places else ""
    return f"{error}\n  The cause: {type(cause).__name__}: {cause}{where}"


def _needs_the_mm_stack(options: dict[str, Any]) -> bool:
    """A config or a user's own code may use anything that the package registers."""
    model = options.get("model", "").lower()
    is_portable = model.endswith(".onnx") or model.startswith(("http://", "https://"))
    return (
        options["verb"] not in _LIGHT_VERBS
        or options.get("launcher", "none") != "none"
        or options.get("data", "").rstrip("/").endswith(".py")
        or (model != "" and not is_portable)
    )


def _enter_package_lightly() -> None:
    """Skip its `__init__`, which takes seconds to import and register the mm stack."""
    if "ubias_mm" not in sys.modules and (spec := importlib.util.find_spec("ubias_mm")):
        sys.modules["ubias_mm"] = importlib.util.module_from_spec(spec)


def main(argv: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(argv))
    if argv is None and not _needs_the_mm_stack(options):  # Only when the process is ours.
        _enter_package_lightly()
    try:
        from ubias_mm.cli.commands import run

        return run(options.pop("verb"), options)
    except ImportError as error:
        print(f"error: {_with_cause(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main())
