"""Finding the file that a table's cell means: by its path, its name, or its name less a suffix."""

import os
from collections import defaultdict
from pathlib import Path

from ubias_mm.datasets.clutter import why_clutter
from ubias_mm.datasets.csv_cells import whole_number
from ubias_mm.datasets.folders import image_paths
from ubias_mm.datasets.images import is_image_name
from ubias_mm.datasets.layouts import names
from ubias_mm.datasets.layouts.source import as_path


class ImageFinder:
    """Over the image files under `root`."""

    def __init__(self, root: Path) -> None:
        self.root, self._start = root, len(os.path.join(root, ""))
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._paths = set(image_paths(root))
        for path in sorted(self._paths):
            if not any(map(why_clutter, path[self._start :].split(os.sep))):
                self._by_stem[_plain(os.path.splitext(os.path.basename(path))[0])].append(path)

    def __bool__(self) -> bool:
        return bool(self._paths)

    def find(self, cell: str, home: Path, split: str | None) -> list[str]:
        """The files that fit best. Paths start from `home`, the table's folder, or the root."""
        text = as_path(cell.strip().replace("\\", "/"))
        for start in (home, self.root):
            if (path := os.path.normpath(os.path.join(start, text))) in self._paths:
                return [path]
        *folders, name = text.casefold().split("/")
        has_suffix = is_image_name(name)
        found = self._by_stem.get(_plain(os.path.splitext(name)[0] if has_suffix else name), [])
        if len(found) < 2:
            return found
        # Each test narrows the choice, unless it would leave nothing.
        for fits in (
            lambda parts: parts[-1] == name if has_suffix else parts[-1].startswith(f"{name}."),
            lambda parts: parts[-2:-1] == folders[-1:],
            lambda parts: parts[-3:-1] == folders[-2:],
            lambda parts: names.split_in("/".join(parts[:-1])) == (split or "train"),
            lambda parts: not names.split_in("/".join(parts[:-1])),
            lambda parts: names.ANNOTATION_WORDS.isdisjoint(names.words("/".join(parts[:-1]))),
        ):
            found = [p for p in found if fits(p[self._start :].casefold().split(os.sep))] or found
        return found


def _plain(stem: str) -> str:
    """A spreadsheet drops the zeros from 007."""
    return stem.casefold() if (number := whole_number(stem)) is None else str(number)
