"""Between a key's parts and its stored entries. docs/key-format.md lists them.

The stored names are spelt out here, so that a field in the code can be renamed.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ubias_mm.watermark import key_file
from ubias_mm.watermark.assignment import Assignment
from ubias_mm.watermark.blends import BlendEmbedder
from ubias_mm.watermark.class_marks import ClassMarks
from ubias_mm.watermark.columns import Columns
from ubias_mm.watermark.controls import Controls
from ubias_mm.watermark.fringes import FringeEmbedder
from ubias_mm.watermark.index import ImageIndex
from ubias_mm.watermark.network_marks import NetworkEmbedder
from ubias_mm.watermark.protocol import PROTOCOL_VERSION, Protocol
from ubias_mm.watermark.quality import Budget
from ubias_mm.watermark.tiles import TileEmbedder
from ubias_mm.watermark.twin_pairs import Pairs
from ubias_mm.watermark.twins import TWINS_VERSION, Twins

if TYPE_CHECKING:
    from ubias_mm.watermark.key import Key

Entries = dict[str, Any]
Names = dict[str, str]
"""For each field, the name of its entry."""


def _under(prefix: str, *same: str, **renamed: str) -> Names:
    return {
        field: prefix + name
        for field, name in (dict(zip(same, same, strict=True)) | renamed).items()
    }


_KEY = _under("", "task", "classes", "split", "label_table", "dataset", "created")
_COLUMNS = _under("columns.", "image", "labels", "mask", "file")
_BUDGET = _under("budget.", "psnr", "ssim")
_INDEX = _under(
    "index.",
    *("pixel_digests", "file_digests", "labels", "released_digests", "sketches", "cleared_digests"),
)
_CONTROLS = _under("protocol.", images="controls", labels="control_labels")
_CLASS_MARKS = _under("index.", "strengths")
_ASSIGNMENT = _under("assignment.", "class_groups", "group_marks", "num_marks", "randomised")
_PROTOCOL = _under(
    "protocol.",
    *("carriers", "amplifications", "mean_image", "mean_image_rounds", "opposite_weight"),
    *("handicaps", "version"),
)
_EMBEDDERS: dict[str, tuple[type, Names]] = {
    part.kind: (part, _under("embedder.", *names.split(), **renamed))
    for part, names, renamed in (
        (
            FringeEmbedder,
            "profiles colours masking_contrast amplitude",
            dict(short_side="reference"),
        ),
        (
            TileEmbedder,
            "tiles period gain_exponent amplitude aligned",
            dict(short_side="reference"),
        ),
        (NetworkEmbedder, "pictures weights widths mean_colour skip grey", {}),
        (BlendEmbedder, "pictures opacities grey relabels", {}),
    )
}
_TWINS = _under("twins.", "side", "amplifications", "plan", "leading_queries", "version")
_PAIRS = "twins.pairs."
_ABSENT_FROM_EARLY_KEYS = (
    *("dataset", "created", "embedder.aligned"),
    *("index.sketches", "index.cleared_digests", "protocol.handicaps"),
)


def entries_of(key: Key) -> Entries:
    marks, embedder = key.class_marks, key.class_marks.embedder
    parts: list[tuple[Any, Names]] = [
        (key, _KEY),
        (key.budget, _BUDGET),
        (key.index, _INDEX),
        (key.controls, _CONTROLS),
        (marks, _CLASS_MARKS),
        (marks.assignment, _ASSIGNMENT),
        (marks.protocol, _PROTOCOL),
        (embedder, _EMBEDDERS[embedder.kind][1]),
    ]
    entries: Entries = {"secret": key.secret.hex(), "embedder.kind": embedder.kind}
    if key.columns:
        parts.append((key.columns, _COLUMNS))
    if key.multilabel:
        entries["multilabel"] = True
    if key.twins:
        parts.append((key.twins, _TWINS))
        entries |= {_PAIRS + name: array for name, array in key.twins.pairs.as_arrays().items()}
    return entries | {name: getattr(part, f) for part, names in parts for f, name in names.items()}


def read_parts(entries: Entries, path: Path) -> Entries:
    """The arguments of `Key`."""
    entries = dict.fromkeys(_ABSENT_FROM_EARLY_KEYS) | entries
    if (
        entries.get("protocol.version") not in range(1, PROTOCOL_VERSION + 1)
        or entries.get("twins.version", 1) not in range(1, TWINS_VERSION + 1)
        or str(entries.get("embedder.kind")) not in _EMBEDDERS
    ):
        raise key_file.too_new(path)

    def fields(names: Names) -> Entries:
        return {field: entries[name] for field, name in names.items()}

    embedder, embedder_names = _EMBEDDERS[entries["embedder.kind"]]
    pairs = {name.removeprefix(_PAIRS): v for name, v in entries.items() if name.startswith(_PAIRS)}
    try:
        return fields(_KEY) | dict(
            secret=bytes.fromhex(entries["secret"]),
            columns=Columns(**fields(_COLUMNS)) if "columns.image" in entries else None,
            multilabel=bool(entries.get("multilabel")),
            budget=Budget(**fields(_BUDGET)),
            index=ImageIndex(**fields(_INDEX)),
            controls=Controls(**fields(_CONTROLS)),
            class_marks=ClassMarks(
                assignment=Assignment(**fields(_ASSIGNMENT)),
                embedder=embedder(**fields(embedder_names)),
                protocol=Protocol(**fields(_PROTOCOL)),
                **fields(_CLASS_MARKS),
            ),
            twins=Twins(Pairs.from_arrays(pairs), **fields(_TWINS)) if pairs else None,
        )
    except (KeyError, TypeError, ValueError) as error:
        raise key_file.damaged(path, "it lacks an entry") from error
