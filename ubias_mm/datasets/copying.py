"""Writing the copy of a dataset: in parallel, resumably, and with no sign of what changed."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Set
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from ubias_mm.datasets.layouts import Source
from ubias_mm.datasets.layouts.source import walk
from ubias_mm.datasets.release import PRIVATE_MARKER, put_in_place, require_outside
from ubias_mm.errors import UbiasError, listing
from ubias_mm.ranks import on_first_rank, shared_map
from ubias_mm.watermark import key_file

Rewrite = Callable[[str], bytes]
"""The new content of the file at a sample's path."""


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

    def write(self, changed: Set[str], rewrite: Rewrite) -> None:
        """Rewrite the files at the `changed` paths, and copy all others byte for byte."""
        in_memory = {}
        if self.source.root is None:
            in_memory = {s.path: s for s in self.source.samples + self.source.other_samples}
            folders, files = sorted(set(map(os.path.dirname, in_memory))), list(in_memory)
        else:
            folders, files = self._list(self.source.root, changed)

        def export(path: str) -> None:
            content = rewrite(path) if path in changed else in_memory[path].content()
            Path(self.target(path, self._stage)).write_bytes(content)

        def copy(path: str) -> None:
            target, status = self.target(path, self._stage), os.stat(path)
            if resumed and _is_done(target, status, path in changed):
                return
            if path in changed:
                content = rewrite(path)
                with open(target, "wb") as file:
                    file.write(content)
            else:
                shutil.copyfile(path, target)
            os.utime(target, ns=(status.st_mtime_ns, status.st_mtime_ns))

        def finish(path: str) -> None:
            # In a pass of its own, or the gaps between change times would show the slower files.
            target = self.target(path, self._stage)
            if in_memory:
                os.utime(target)
            else:
                os.chmod(target, os.stat(path).st_mode & 0o777)

        with self._staged(folders, files) as resumed:
            shared_map(export if in_memory else copy, files, "Writing the copy")
            shared_map(finish, files, "Finishing")

    def _list(self, root: Path, changed: Set[str]) -> tuple[list[str], list[str]]:
        tree = list(walk(root))
        files = [os.path.join(folder, name) for folder, names in tree for name in names]
        for folder in (folder for folder, _ in tree if os.path.islink(folder)):
            require_outside(self.out, Path(folder), "marking would change the source")
        if outside := sorted(changed - set(files)):
            raise UbiasError(
                f"These images lie outside {root}:{listing(outside)}Move them into it."
            )
        images = {sample.path for sample in self.source.samples}
        _refuse_private([path for path in files if path not in images])
        return [folder for folder, _ in tree], files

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
            if resumed := os.path.isdir(self._stage):
                self._remove_all_but({self.target(path, self._stage) for path in files})
            for folder in folders:
                os.makedirs(self.target(folder, self._stage), exist_ok=True)
            return resumed

        def end() -> None:
            put_in_place(Path(self._stage), self.out)
            held.close()
            shutil.rmtree(self._scratch)

        try:
            with ExitStack() as held:
                yield on_first_rank(begin)
                on_first_rank(end)
        except OSError as error:
            raise UbiasError(
                f"{self.out}: the copy is unfinished ({error}). Check the free space and the "
                f"permissions; the same command then resumes from {self._scratch}."
            ) from error

    def _remove_all_but(self, targets: Set[str]) -> None:
        """What has left the dataset since the earlier run must not be published."""
        for folder, _, names in os.walk(self._stage, topdown=False):
            for path in (os.path.join(folder, name) for name in names):
                if path not in targets:
                    os.remove(path)
            with suppress(OSError):
                os.rmdir(folder)


def _is_done(target: str, original: os.stat_result, changed: bool) -> bool:
    """A file gets its original's modification time only once it is whole. Any other is removed."""
    with suppress(FileNotFoundError):
        status = os.stat(target)
        same_size = status.st_size > 0 if changed else status.st_size == original.st_size
        if same_size and status.st_mtime_ns == original.st_mtime_ns:
            return True
        os.remove(target)
    return False


def _refuse_private(files: list[str]) -> None:
    def is_private(path: str) -> bool:
        if not os.path.isfile(path):
            raise UbiasError(f"{path}: a broken link or a special file. Repair or remove it.")
        return os.path.basename(path) == PRIVATE_MARKER or key_file.is_key(path)

    found = shared_map(is_private, files, "Looking for keys")
    if private := [path for path, is_one in zip(files, found, strict=True) if is_one]:
        raise UbiasError(
            f"The dataset holds a key or a folder of fit's working files:{listing(private)}"
            "Move them out of it, or they would be published."
        )
