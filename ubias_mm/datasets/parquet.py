"""Images inside parquet files, read and replaced one row group at a time.

Such an image has a path like `train-0.parquet#image[12]`, which `read_bytes` takes.
"""

import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from ubias_mm.errors import UbiasError

_CELL = re.compile(r"(.+\.parquet)#([^/\\\[]+)\[(\d+)\]", re.IGNORECASE | re.DOTALL)


class Cell(NamedTuple):
    shard: str
    column: str
    row: int

    @property
    def path(self) -> str:
        return f"{self.shard}#{quote(self.column, safe='')}[{self.row}]"

    @classmethod
    def at(cls, path: str) -> Cell | None:
        match = _CELL.fullmatch(path) if path.endswith("]") else None
        return match and cls(match[1], unquote(match[2]), int(match[3]))

    def read(self) -> bytes:
        status = os.stat(self.shard)
        version = (self.shard, status.st_mtime_ns, status.st_size)
        starts = _footer(version)[1]
        group = bisect_right(starts, self.row) - 1
        if content := _group(version, self.column, group)[self.row - starts[group]].as_py():
            return bytes(content)
        raise UbiasError(f"{self.path}: it holds no bytes; save the dataset with its images in it")


@contextmanager
def opened(file: Any, **options: Any) -> Iterator[Any]:
    """A path or a file object, as pyarrow's ParquetFile."""
    import pyarrow as pa  # Slow to import, and most datasets have no use for it.
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(file, **options) as parquet:
            yield parquet
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise UbiasError(f"{file}: damaged, or no parquet ({error}). Download it again.") from error


@lru_cache(8)
def _footer(version: tuple[str, int, int]) -> tuple[Any, list[int]]:
    with opened(version[0]) as file:
        sizes = (file.metadata.row_group(n).num_rows for n in range(file.num_row_groups))
        return file.metadata, [0, *accumulate(sizes)]


@lru_cache(2)  # An image's and its mask's.
def _group(version: tuple[str, int, int], column: str, group: int) -> Any:
    with opened(version[0], metadata=_footer(version)[0]) as file:
        return bytes_of(file.read_row_group(group, [column], use_threads=False)[column])


def holds_files(kind: Any) -> bool:
    """Whether a column of this Arrow type is bytes, bare or as Hugging Face wraps them."""
    if (place := kind.get_field_index("bytes") if str(kind).startswith("struct") else -1) >= 0:
        kind = kind.field(place).type
    return str(kind) in ("binary", "large_binary", "binary_view")


def bytes_of(column: Any) -> Any:
    if not str(column.type).startswith("struct"):
        return column
    return column.flatten()[column.type.get_field_index("bytes")]


def rewrite(shard: str, target: str, cells: Mapping[Cell, Callable[[], bytes]]) -> None:
    """Copy a shard with new content in these cells of one column. All else stays."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    (column,) = {cell.column for cell in cells}
    waiting = sorted(cells, reverse=True)
    with opened(shard) as file:
        first, schema = file.metadata.row_group(0), file.schema_arrow
        leaves = [first.column(number) for number in range(first.num_columns)]
        codecs = {c.path_in_schema: c.compression.replace("UNCOMPRESSED", "NONE") for c in leaves}
        options = dict(
            compression=codecs,
            use_dictionary=[c.path_in_schema for c in leaves if c.has_dictionary_page],
            write_statistics=[c.path_in_schema for c in leaves if c.is_stats_set],
            write_page_index=first.column(0).has_offset_index,
        )
        with pq.ParquetWriter(target, schema, **options) as writer:
            start, place = 0, schema.get_field_index(column)
            for group in range(file.num_row_groups):
                table = file.read_row_group(group, use_threads=False)
                if waiting and waiting[-1].row < start + len(table):
                    values = table[column].to_pylist()
                    while waiting and (row := waiting[-1].row - start) < len(table):
                        content, old = cells[waiting.pop()](), values[row]
                        values[row] = (
                            old | dict(bytes=content) if isinstance(old, dict) else content
                        )
                    changed = pa.array(values, schema.field(place).type)
                    table = table.set_column(place, schema.field(place), changed)
                writer.write_table(table, max(1, len(table)))
                start += len(table)
