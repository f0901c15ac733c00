"""The files under a dataset's root, apart from those that their names rule out of a release."""

import os
import re
from dataclasses import dataclass, field, replace
from functools import cache

from ubias_mm.datasets.clutter import why_clutter
from ubias_mm.datasets.layouts import Source
from ubias_mm.errors import UbiasError

_SPLIT = re.compile(r"(?<![a-z])(train(ing|val)?|val(id|idation)?|test(ing)?|dev|eval)(?![a-z])")


def cluttered_samples(source: Source) -> set[str]:
    """The paths of the samples that only lie in a class's folder, such as notebook checkpoints."""
    start = len(str(source.root or ""))

    @cache
    def in_clutter(folder: str) -> bool:
        return any(map(why_clutter, folder[start:].split(os.sep)))

    parts = ((sample.path, *os.path.split(sample.path)) for sample in source.samples)
    return {path for path, folder, name in parts if in_clutter(folder) or why_clutter(name)}


def without_samples(source: Source, paths: set[str]) -> Source:
    return replace(source, samples=[s for s in source.samples if s.path not in paths])


@dataclass
class Tree:
    """Links are followed, as loaders follow them.

    Attributes:
        others: The files that are neither the split's images nor their annotations.
        clutter: The files and folders that were passed over, each with the reason.
    """

    source: Source
    folders: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    clutter: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        samples = self.source.samples
        self._homes = {os.path.dirname(sample.path) for sample in samples}
        self._areas = {self._area(folder) for folder in self._homes}
        if self.source.root is None:
            return
        own = {path for s in samples for path in (s.path, s.mask) if path}
        own = set(self.source.shards) or own
        self._walk(str(self.source.root), ())
        # A key may mark an image that lies in clutter.
        for path in sorted(own.difference(self.files)):
            if any(path == c or path.startswith(c + os.sep) for c in self.clutter):
                self.files.append(path)
                self.folders.append(os.path.dirname(path))
        own.update(self.source.annotations)
        self.others = [path for path in self.files if path not in own]

    def _walk(self, folder: str, ancestors: tuple[str, ...]) -> None:
        if (real := os.path.realpath(folder)) in ancestors:
            raise UbiasError(f"{folder}: a link to a folder that contains it. Remove the link.")
        self.folders.append(folder)
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if why := why_clutter(entry.name):
                self.clutter[entry.path] = why
            elif entry.is_dir():
                self._walk(entry.path, (*ancestors, real))
            else:
                self.files.append(entry.path)

    def relative(self, path: str) -> str:
        return path.removeprefix(str(self.source.root or "")).lstrip(os.sep)

    def is_in_a_split(self, path: str) -> bool:
        """Whether a file lies where the split's images do, or where another split's would."""
        return self._area(os.path.dirname(path)) in self._areas

    def is_beside_samples(self, path: str) -> bool:
        """Whether a file lies in a folder of the split's images, or in one of its classes."""
        folder = os.path.dirname(path)
        if folder in self._homes or self.source.task != "cls":
            return folder in self._homes
        parts = self.relative(folder).split(os.sep)
        parts = parts[1:] if parts[0] == self.source.split else parts
        return bool(parts) and parts[0] in self.source.classes

    def _area(self, folder: str) -> str:
        """The path down to a split's name, without that name. Failing one, its first folder."""
        parts = self.relative(folder).casefold().split(os.sep)
        for depth, part in enumerate(parts):
            if _SPLIT.search(part):
                return os.sep.join([*parts[:depth], _SPLIT.sub("*", part)])
        return parts[0]
