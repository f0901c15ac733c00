"""Writing the copy of a dataset: in parallel, resumably, and with no sign of what changed."""

import hashlib
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import filelock

from ubias_mm.datasets import parquet
from ubias_mm.datasets.layouts import Source
from ubias_mm.datasets.parquet import Cell
from ubias_mm.datasets.release import put_in_place, require_outside
from ubias_mm.datasets.screening import Contents
from ubias_mm.errors import UbiasError, listing
from ubias_mm.ranks import on_first_rank, shared_map

Rewrite = Callable[[str], bytes]
"""The new content of the file at a sample's path."""

_SMALL_FILE = 2**18
_CLOCK_STEP = 3  # Seconds. FAT and zip files keep times to within two.


class Copy:
    """A dataset's copy, which grows in a hidden folder and becomes `out` once it is whole.

    Args:
        identity: Only a run with the same identity and dataset resumes an unfinished copy.
    """

    def __init__(self, source: Source, out: Path, identity: str) -> None:
        self.source, self.out = source, out.resolve()
        self._prefix = str(source.root or "").rstrip(os.sep)
        run = hashlib.sha256(os.fsencode(identity + self._prefix)).hexdigest()[:12]
        self._scratch = self.out.with_name(f".{self.out.name}.{run}.unfinished")
        self._stage = str(self._scratch / "copy")

    def target(self, path: str, folder: str | Path) -> str:
        return f"{folder}{os.sep}{path.removeprefix(self._prefix).lstrip(os.sep)}"

    def write(self, contents: Contents, changed: Set[str], rewrite: Rewrite) -> None:
        """Rewrite the files at the `changed` paths, and copy the rest byte for byte."""
        in_memory, in_shards = {}, defaultdict[str, dict[Cell, Callable[[], bytes]]](dict)
        for path in changed if self.source.shards else ():
            if cell := Cell.at(path):
                in_shards[cell.shard][cell] = partial(rewrite, path)
        changed = set(in_shards) or changed
        if self.source.root is None:
            in_memory = {s.path: s for s in self.source.samples + self.source.other_samples}
            folders, files = sorted(set(map(os.path.dirname, in_memory))), list(in_memory)
        else:
            folders, files = contents.folders, contents.files
            self._check(contents, changed)

        def export(path: str) -> None:
            content = rewrite(path) if path in changed else in_memory[path].content()
            Path(self.target(path, self._stage)).write_bytes(content)

        def copy(path: str) -> None:
            target, status = self.target(path, self._stage), os.stat(path)
            if resumed and _is_done(target, status, path in changed):
                return
            if path in in_shards:
                parquet.rewrite(path, target, in_shards[path])
            elif path in changed:
                content = rewrite(path)
                with open(target, "wb") as file:
                    file.write(content)
            else:
                copy_file(path, target, status.st_size)
            os.utime(target, ns=(status.st_mtime_ns, status.st_mtime_ns))

        def finish(path: str) -> None:
            # In a pass of its own, or the gaps between change times would show the slower files.
            target = self.target(path, self._stage)
            os.utime(target, (released, released))
            if not in_memory:
                os.chmod(target, os.stat(path).st_mode & 0o777)

        with self._staged(folders, files) as resumed:
            shared_map(export if in_memory else copy, files, "Writing the copy")
            released = on_first_rank(lambda: _release_time(() if in_memory else changed))
            shared_map(finish, files, "Finishing")

    def _check(self, contents: Contents, changed: Set[str]) -> None:
        for folder in filter(os.path.islink, contents.folders):
            require_outside(self.out, Path(folder), "marking would change the source")
        if outside := sorted(changed - set(contents.files)):
            raise UbiasError(
                f"These images lie outside {self.source.root}:{listing(outside)}Move them into it."
            )

    @contextmanager
    def _staged(self, folders: list[str], files: list[str]) -> Iterator[bool]:
        """Yields whether an earlier run left files."""

        def begin() -> bool:
            self._scratch.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(filelock.FileLock(self._scratch / "lock", timeout=2))
            except filelock.Timeout as error:
                raise UbiasError(
                    f"{self.out}: another process is writing this copy. Wait for it; under "
                    "torchrun or Slurm, give --launcher."
                ) from error
            self._give_way()
            if resumed := os.path.isdir(self._stage):
                self._remove_all_but({self.target(path, self._stage) for path in files})
            for folder in folders:
                os.makedirs(self.target(folder, self._stage), exist_ok=True)
            return resumed

        def end() -> None:
            put_in_place(Path(self._stage), self.out)
            held.close()
            shutil.rmtree(self._scratch, ignore_errors=True)  # A waiting run may be at it too.

        try:
            with ExitStack() as held:
                yield on_first_rank(begin)
                on_first_rank(end)
        except OSError as error:
            self._give_way()
            raise UbiasError(
                f"{self.out}: the copy is unfinished ({error}). Check the free space and the "
                f"permissions; the same command then resumes from {self._scratch}."
            ) from error

    def _give_way(self) -> None:
        """Stop if `out`, which was free at the start, has been taken since."""
        if self.out.is_dir() and any(self.out.iterdir()):
            shutil.rmtree(self._scratch, ignore_errors=True)
            raise UbiasError(
                f"{self.out}: another process wrote to it in the meantime, so this one wrote "
                "nothing. Use that copy, or choose another folder."
            )

    def _remove_all_but(self, targets: Set[str]) -> None:
        """What has left the dataset since the earlier run must not be published."""
        for folder, _, names in os.walk(self._stage, topdown=False):
            for path in (os.path.join(folder, name) for name in names):
                if path not in targets:
                    os.remove(path)
            with suppress(OSError):
                os.rmdir(folder)


def copy_file(path: str, target: str, size: int) -> None:
    if 0 < size <= _SMALL_FILE:  # The checks in `copyfile` would cost more than the copying.
        with open(path, "rb", buffering=0) as original, open(target, "wb") as copy:
            copy.write(original.read())
    else:
        shutil.copyfile(path, target)


def _is_done(target: str, original: os.stat_result, changed: bool) -> bool:
    """A file gets its original's modification time only once it is whole. Any other is removed."""
    with suppress(FileNotFoundError):
        status = os.stat(target)
        same_size = status.st_size > 0 if changed else status.st_size == original.st_size
        if same_size and status.st_mtime_ns == original.st_mtime_ns:
            return True
        os.remove(target)
    return False


def _release_time(changed: Iterable[str]) -> int:
    """One time for every file, so that none stands out, and one that no changed file had.

    A marked file may have its original's size, and a sync skips it if the time is the same too.
    """
    released = int(time.time())
    for original in sorted(os.stat(path).st_mtime for path in changed):
        if abs(released - original) < _CLOCK_STEP:
            released = int(original) + _CLOCK_STEP + 1
    return released
