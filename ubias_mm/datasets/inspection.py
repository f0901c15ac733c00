"""Looking inside a file for a marked image's original, or for private output. No code is run."""

import base64
import bz2
import gzip
import io
import lzma
import os
import re
import tarfile
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple

import numpy as np

from ubias_mm.datasets import parquet
from ubias_mm.datasets.arrays import pictures_in
from ubias_mm.datasets.clutter import PROBE_STEM, why_clutter
from ubias_mm.datasets.images import MOST_BYTES, is_image_name, looks_like_image, sketch_file
from ubias_mm.datasets.originals import Likeness, Originals
from ubias_mm.datasets.release import PRIVATE_MARKER
from ubias_mm.errors import UbiasError
from ubias_mm.watermark import key_file
from ubias_mm.watermark.sketches import sketch


class Finding(NamedTuple):
    """Why a file may not be published. If it is `harmless` by itself, its neighbours decide."""

    reason: str
    harmless: bool = False


COPY = "a copy of the split's images"
_PRIVATE = Finding("private: a key, probes, answers, a journal, a ledger or a report")
_UNCHECKED = Finding("an archive or array dump that cannot be checked for originals")
_MOST_NESTING = 4
_STREAMS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
}
_OPAQUE_STARTS = (
    *(b"7z\xbc\xaf", b"Rar!", b"\x28\xb5\x2f\xfd", b"\x04\x22\x4d\x18", b"hsqs", b"\x89HDF"),
    *(b"PAR1", b"ARROW1", b"# v2 git bundle", b"# v3 git bundle", b"PACK\0"),
    *(bytes([0x80, protocol]) for protocol in range(2, 6)),  # Pickles, and torch's files.
)
_OPAQUE_SUFFIXES = (
    *(".pkl", ".pickle", ".joblib", ".pt", ".pth", ".safetensors", ".h5", ".hdf5", ".arrow"),
    *(".mdb", ".lmdb", ".beton", ".dmg", ".iso", ".cab", ".z01"),
)
_PRIVATE_SIGNS = re.compile(
    rb'\A\{"audit": |<title>Dataset audit: |"key_fingerprint": "|"clean_p_value": |'
    rb'"ubias_mm_ledger": "|tEXt' + re.escape(PRIVATE_MARKER.encode())
)
_PROBE_NAME = re.compile(rb"\b" + PROBE_STEM.encode() + rb"\.png")
_CHECKSUM = re.compile(rb"\b[0-9a-f]{32,64}\b")
_EMBEDDED = re.compile(rb"\xff\xd8\xff[\xdb\xe0-\xef]|\x89PNG\r\n")
_BASE64 = re.compile(rb"(?:iVBORw0KGg|/9j/|UklGR)(?:[A-Za-z0-9+/=]|\\[n/])+")
_MOST_EMBEDDED_BYTES = 2**24


def inspect(file: IO[bytes], name: str, originals: Originals, nesting: int = 0) -> Finding | None:
    start = file.read(512)
    file.seek(0)
    try:
        if (members := _members(file, name, start)) is not None:
            return _UNCHECKED if nesting > _MOST_NESTING else _archive(members, originals, nesting)
        content = file.read(MOST_BYTES + 1) if nesting else _read_whole(file)
        if content is None or len(content) > MOST_BYTES:
            return _UNCHECKED
        return _inspect_content(content, name, originals)
    except Exception:  # Each library has its own errors for a damaged or encrypted file.
        return _UNCHECKED


def _read_whole(file: IO[bytes]) -> bytes | None:
    return file.read() if os.fstat(file.fileno()).st_size <= MOST_BYTES else None


Members = Iterator[tuple[str, IO[bytes]]]


def _members(file: IO[bytes], name: str, start: bytes) -> Members | None:
    """An archive's files with their names, or None for any other file."""

    def of_zip() -> Members:
        with zipfile.ZipFile(file) as archive:
            for entry in archive.infolist():
                with archive.open(entry) as member:
                    yield entry.filename, member

    def of_tar() -> Members:
        with tarfile.open(fileobj=file, mode="r:") as archive:
            for entry in archive:
                if entry.isfile() and (member := archive.extractfile(entry)):
                    # A step back in a compressed stream would unpack it again from its start.
                    yield entry.name, member if entry.size > 2**26 else io.BytesIO(member.read())

    if start.startswith(b"PAR1") and _embeds_files(file):
        return _cells(file)
    if start.startswith(b"PK\x03\x04"):
        return of_zip()
    if start[257:262] == b"ustar":
        return of_tar()
    for magic, unpack in _STREAMS.items():
        if start.startswith(magic):
            return iter([(os.path.splitext(name)[0], unpack(file))])
    return None


def _embeds_files(file: IO[bytes]) -> bool:
    """Any other parquet file may hold pixels as numbers, in an order that is not known."""
    with suppress(UbiasError), parquet.opened(file) as table:
        if any(parquet.holds_files(field.type) for field in table.schema_arrow):
            return True
    file.seek(0)
    return False


def _cells(file: IO[bytes] | str, skipped: Collection[str | None] = ()) -> Members:
    """A parquet file's embedded files, and its other columns as text."""
    with parquet.opened(file) as table:
        columns = [column for column in table.schema_arrow.names if column not in skipped]
        for group in range(table.num_row_groups):
            for column in table.read_row_group(group, columns, use_threads=False).columns:
                if parquet.holds_files(column.type):
                    for content in filter(None, parquet.bytes_of(column).to_pylist()):
                        yield "cell", io.BytesIO(content)
                else:
                    yield "column.txt", io.BytesIO(str(column.to_pylist()).encode(errors="replace"))


def inspect_other_columns(shard: str, originals: Originals) -> Finding | None:
    """Of a shard whose images are being marked."""
    columns = originals.source.columns
    assert columns
    return _archive(_cells(shard, (columns.image, columns.mask)), originals, 0)


def _archive(members: Members, originals: Originals, nesting: int) -> Finding | None:
    worst = None
    for name, member in members:
        causes = set(map(why_clutter, name.split("/")))
        if "version control" in causes or name.endswith("/data.pkl"):  # The latter is torch's.
            return _UNCHECKED
        if name.endswith(PRIVATE_MARKER) or any(c and c.startswith("private") for c in causes):
            return _PRIVATE
        worst = inspect(member, name, originals, nesting + 1) or worst
        if worst and not worst.harmless:
            break
    return worst


def _inspect_content(content: bytes, name: str, originals: Originals) -> Finding | None:
    if (likeness := originals.by_digest(content)) is not None:
        return _copy(likeness)
    if key_file.starts_a_key(content) or _PRIVATE_SIGNS.search(content[: 2**16]):
        return _PRIVATE
    if looks_like_image(content) or is_image_name(os.path.basename(name)):
        with suppress(UbiasError):
            return _copy(originals.by_sketches([sketch_file(content, name)]))
    if content.startswith((b"\x93NUMPY", b"MATLAB")):
        pictures = (p for a in _arrays(content) for p in pictures_in(a, originals.shapes))
        return _copy(originals.by_sketches(map(sketch, pictures), any_levels=True))
    is_text = b"\0" not in content[:4096]
    if content.startswith(_OPAQUE_STARTS) or name.lower().endswith(_OPAQUE_SUFFIXES):
        return _UNCHECKED if len(content) >= originals.least_bytes else None
    if is_text and (finding := _inspect_text(content, name, originals)):
        return finding
    if len(content) >= originals.least_bytes and _has_pixel_runs(content, is_text, originals):
        return Finding(COPY)
    embedded = list(_sketches(_embedded_images(content)))
    return _copy(originals.by_sketches(embedded)) if embedded else None


def _inspect_text(content: bytes, name: str, originals: Originals) -> Finding | None:
    if _PROBE_NAME.search(content[: 2**16]):
        return _PRIVATE
    # A figure may show an original among other things, where no sketch would find it.
    if name.lower().endswith(".ipynb") and _BASE64.search(content):
        return Finding("a notebook with pictures, which may show originals")
    sums = _CHECKSUM.findall(content.lower())
    if sums and not originals.checksums.isdisjoint(sums):
        return Finding("the originals' checksums, which show the marked files")
    return None


def _has_pixel_runs(content: bytes, is_text: bool, originals: Originals) -> bool:
    """Whether it holds an original's values as they are: as bytes, or as a table's numbers."""
    if not is_text:
        return any(run.tobytes() in content for run in originals.runs)
    texts = (gap.join(map(str, run.tolist())) for run in originals.runs for gap in (",", " ", ", "))
    return len(content) > 4096 and any(text.encode() in content for text in texts)


def _copy(likeness: Likeness) -> Finding | None:
    return Finding(COPY, likeness != Likeness.MARKED) if likeness else None


def _arrays(content: bytes) -> Iterator[np.ndarray]:
    def leaves(value: Any) -> Iterator[np.ndarray]:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            yield value
        elif isinstance(value, dict | list | np.ndarray):
            for part in value.values() if isinstance(value, dict) else value:
                yield from leaves(part)

    if content.startswith(b"MATLAB"):
        import scipy.io

        return leaves(scipy.io.loadmat(io.BytesIO(content), simplify_cells=True))
    return leaves(np.load(io.BytesIO(content), allow_pickle=False))


def _embedded_images(content: bytes) -> Iterator[bytes]:
    for found in _EMBEDDED.finditer(content):
        yield content[found.start() : found.start() + _MOST_EMBEDDED_BYTES]
    for found in _BASE64.finditer(content):
        with suppress(ValueError):
            yield base64.b64decode(found[0].replace(b"\\n", b"") + b"==")


def _sketches(images: Iterable[bytes]) -> Iterator[bytes]:
    for content in images:
        with suppress(UbiasError):
            yield sketch_file(content, "")
