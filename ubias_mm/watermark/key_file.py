"""The key's container: a safetensors file with a version and a checksum. No pickle, no code."""

import hashlib
import json
import mmap
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from ubias_mm.errors import UbiasError

FORMAT_VERSION = 2
_SIGNATURE = b'{"__metadata__":{"ubias_mm_key":'
_LENGTH_BYTES = 8  # safetensors starts with its header's length.


def damaged(path: Path, cause: str) -> UbiasError:
    return UbiasError(f"{path}: the key is damaged ({cause}). Restore it from a backup.")


def too_new(path: Path) -> UbiasError:
    return UbiasError(f"{path}: the key is from a newer ubias_mm than this one. Upgrade ubias_mm.")


def is_key(path: str | Path) -> bool:
    with open(path, "rb", buffering=0) as file:
        return starts_a_key(file.read(_LENGTH_BYTES + len(_SIGNATURE)))


def starts_a_key(content: bytes) -> bool:
    return content.startswith(_SIGNATURE, _LENGTH_BYTES)


def check_free(path: Path) -> None:
    if os.path.lexists(path):
        raise UbiasError(f"{path} already exists, and a key is never overwritten. Use a new name.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UbiasError(f"{path}: {folder} is not a folder that can be written. Choose another.")


def write(path: Path, entries: dict[str, Any]) -> str:
    """Store arrays and JSON values, and return the file's fingerprint."""
    arrays = {
        name: np.ascontiguousarray(value)
        for name, value in entries.items()
        if isinstance(value, np.ndarray)
    }
    values = {name: value for name, value in entries.items() if name not in arrays}
    header = dict(version=FORMAT_VERSION, checksum=_checksum(values, arrays), values=values)
    content = safetensors.numpy.save(arrays, {"ubias_mm_key": json.dumps(header)})
    check_free(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".ubias-")  # Mode 0600.
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        try:
            os.link(draft, path)  # Unlike a rename, this cannot replace a key.
        except OSError:
            check_free(path)
            os.rename(draft, path)  # Some file systems have no links.
    finally:
        Path(draft).unlink(missing_ok=True)
    return hashlib.sha256(content).hexdigest()


def read(path: Path) -> tuple[dict[str, Any], str, int]:
    """The stored entries, the file's fingerprint and its format's version.

    Byte strings, which are most of a large key, stay on the disk until they are used.
    """
    try:
        if not is_key(path):
            raise UbiasError(
                f"{path}: this is not a ubias key, or its start is damaged. Give the file that "
                "`ubias fit` wrote, or a backup of it."
            )
        with path.open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise UbiasError(
            f"{path}: the key cannot be read ({error.strerror}). Check the path, or make a key "
            "with `ubias fit`."
        ) from error
    try:
        end = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
        layout = json.loads(content[_LENGTH_BYTES:end])
        text = layout.pop("__metadata__")["ubias_mm_key"]
        header = json.loads(text)
        if header["version"] > FORMAT_VERSION:
            raise too_new(path)
        with safetensors.safe_open(path, "numpy") as stored:
            arrays = {
                name: np.frombuffer(content, np.uint8, shape[0], end + place["data_offsets"][0])
                if place["dtype"] == "U8" and len(shape := place["shape"]) == 1
                else stored.get_tensor(name)
                for name, place in layout.items()
            }
        intact = header["checksum"] == _checksum(header["values"], arrays)
        intact &= json.dumps(header) == text  # A float's last digit can change, and not its value.
    except UbiasError:
        raise
    except (ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise damaged(path, "it is cut short or altered") from error
    if not intact:
        raise damaged(path, "its checksum does not match")
    return {**header["values"], **arrays}, hashlib.sha256(content).hexdigest(), header["version"]


def _checksum(values: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(values, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        digest.update(array.ravel().data)
    return digest.hexdigest()
