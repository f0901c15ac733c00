"""Guards and plumbing for writing a folder that will be handed to others."""

import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ubias_mm.datasets.recognition import dataset_around
from ubias_mm.errors import UbiasError, UbiasWarning
from ubias_mm.watermark.key import Key
from ubias_mm.watermark.key_file import is_key

LEDGER_SUFFIX = ".licensees.json"
PRIVATE_MARKER = ".ubias-private"
"""Lies in every work directory that holds marks, so that `mark` can refuse to copy one."""


def is_inside(path: str | Path, folder: str | Path) -> bool:
    """Whether `path` is `folder` or under it, as written or through links."""
    return any(
        Path(resolve(path)).is_relative_to(resolve(folder))
        for resolve in (os.path.abspath, os.path.realpath)
    )


def require_outside(path: str | Path, folder: Path | None, reason: str) -> None:
    if folder is not None and is_inside(path, folder):
        raise UbiasError(f"{path} lies inside {folder}, so {reason}. Choose a place outside it.")


def require_private_place(path: str | Path, key: Key) -> None:
    """Refuse a private output that would lie inside the key's dataset, or a release of it."""
    if folder := dataset_around(os.path.expanduser(path), key):
        raise UbiasError(
            f"{path} lies inside {folder}, which is the key's dataset or a release of it, so it "
            "would be published. Choose a place outside it."
        )


def make_private(folder: Path) -> None:
    """For working files. With the release, marks or twins give the secret draws away."""
    folder.mkdir(parents=True, exist_ok=True)
    os.chmod(folder, 0o700)
    (folder / PRIVATE_MARKER).touch()


def write_private(path: str | Path, content: bytes, durable: bool = False) -> None:
    """Write or replace a file that only its owner can read. A failure leaves nothing behind.

    Args:
        durable: It must outlive a power cut too, which is slower.
    """
    target = Path(os.path.realpath(path))
    try:
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=".ubias-")  # Mode 0600.
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(content)
                if durable:
                    file.flush()
                    os.fsync(descriptor)
            os.replace(draft, target)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise UbiasError(
            f"{path}: nothing was written ({error.strerror}). Check the free space and the "
            "permissions, and run the command again."
        ) from error


def warn_if_labels_may_be_hidden(split: str) -> None:
    if (
        any(word in split.casefold() for word in ("test", "val"))
        and "train" not in split.casefold()
    ):
        warnings.warn(
            f"The marks in the split {split!r} follow its labels. If those are secret, as in a "
            "competition, the marks give away part of them: someone who looks for the marks can "
            "group the marked images by class, and those are the hardest ones. Leave them out of "
            "the scoring, or mark as few as a rehearsal allows. See docs/workflow.md.",
            UbiasWarning,
            stacklevel=3,
        )


def require_empty(out: Path) -> None:
    if os.path.lexists(out) and (not out.is_dir() or any(out.iterdir())):
        raise UbiasError(f"{out} already holds other files. Choose a new or an empty folder.")


def put_in_place(stage: Path, out: Path) -> None:
    """Rename a finished folder. `out` may be an empty folder, whose permissions are kept."""
    if out.exists():
        shutil.copymode(out, stage)
        out.rmdir()
    stage.rename(out)


@contextmanager
def staged(out: Path) -> Iterator[Path]:
    """A hidden folder that becomes `out`, which is private, only if the block succeeds."""
    require_empty(out)
    out = out.resolve()
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".unfinished", f".{out.name}.", out.parent) as scratch:
            stage = Path(scratch, out.name)
            stage.mkdir(0o700)
            yield stage
            if out.exists():
                out.rmdir()
            stage.rename(out)
    except OSError as error:
        raise UbiasError(
            f"{out}: nothing was written ({error}). Check the free space and the permissions, "
            "and run the command again."
        ) from error


def require_replaceable(path: Path, *suffixes: str) -> None:
    """Check a result file's path before the work: a slip must not cost a key or a source file."""
    if path.name.endswith(LEDGER_SUFFIX):
        raise UbiasError(f"{path}: that name is kept for a key's ledger. Choose another.")
    if path.exists() and (path.suffix.lower() not in suffixes or path.is_dir() or is_key(path)):
        raise UbiasError(f"{path} exists and is no {suffixes[0]} result. Choose another name.")
    if not path.absolute().parent.is_dir():
        raise UbiasError(f"{path}: its folder does not exist. Create it, or choose another.")
