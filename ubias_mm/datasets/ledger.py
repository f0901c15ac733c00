"""The private list of a key's licensees, which lies beside the key."""

import json
import os
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import filelock

from ubias_mm.datasets.folding import folded
from ubias_mm.datasets.release import LEDGER_SUFFIX, write_private
from ubias_mm.errors import UbiasError
from ubias_mm.watermark import draws
from ubias_mm.watermark.evidence import RELEASE_FLOOR
from ubias_mm.watermark.key import Key

_WAIT_SECONDS = 60


def path_of(key: Key) -> Path | None:
    """Beside the file itself, so that every link to a key finds one ledger."""
    return key.path and Path(os.path.realpath(key.path) + LEDGER_SUFFIX)


def read(key: Key) -> dict[str, str]:
    """Each licensee's name, with the day on which their copy was first written."""
    if not (path := path_of(key)):
        return {}
    try:
        stored = json.loads(path.read_bytes())
        identity, entries = stored["ubias_mm_ledger"], dict(stored["licensees"].items())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UbiasError(
            f"{path}: the ledger of licensees cannot be read ({error}). Restore it from a backup, "
            "or move it away and give every name with --licensee."
        ) from error
    if identity != _identity(key):
        raise UbiasError(
            f"{path}: this ledger belongs to another key than {key.path}. Move it to that key's "
            "side, under that key's name."
        )
    return entries


def licensees(key: Key, given: str | Iterable[str] | None = None) -> list[str]:
    """The ledger's names, then the given ones that it lacks. Naming one never leaves others out."""
    names = list(read(key))
    known = {_plain(name): name for name in names}
    for name in [given] if isinstance(given, str) else given or ():
        _check(key, name, known)
        if _plain(name) not in known:
            names.append(known.setdefault(_plain(name), name))
    return names


def licensed(key: Key, licensee: str | None) -> Key:
    """The key that publishes this licensee's copy. Nothing is recorded."""
    if licensee is None:
        return key
    licensees(key, licensee)
    return key.for_copy(licensee)


def record(key: Key, entries: Iterable[tuple[str, str | None]]) -> None:
    """Add the names that are new, each with its day, or None for today."""
    if not (path := path_of(key)):
        raise UbiasError("This key has no file for a ledger of licensees to lie beside. Save it.")
    today = datetime.now(UTC).date().isoformat()
    try:
        with filelock.FileLock(path.with_name(f".{path.name}.lock"), _WAIT_SECONDS, mode=0o600):
            days = {name: day or today for name, day in entries}
            names, days = licensees(key, days), days | read(key)
            stored = dict(ubias_mm_ledger=_identity(key), licensees={n: days[n] for n in names})
            text = json.dumps(stored, indent=2, ensure_ascii=False)
            write_private(path, f"{text}\n".encode(), durable=True)
    except OSError as error:
        raise UbiasError(
            f"{path}: the licensee cannot be recorded ({error}), so no copy was written. Keep the "
            "key in a folder that you can write to."
        ) from error


def _identity(key: Key) -> str:
    """An extended key has the same one. It tells nothing of the secret."""
    return draws.words(key.secret, "ledger", 2).tobytes().hex()


def _plain(name: str) -> str:
    """Without case, spacing, invisible characters or a choice of Unicode form."""
    return "".join(c for c in folded(name) if c != " " and unicodedata.category(c) != "Cf")


def _check(key: Key, name: str, known: dict[str, str]) -> None:
    if not key.twins or key.twins.possibilities < RELEASE_FLOOR:
        raise UbiasError(
            f"{key.path}: this key has {'too few' if key.twins else 'no'} twins to tell licensees "
            "apart. Fit a new key, with the default preset and a --rate that changes more images."
        )
    if not _plain(name) or any(unicodedata.category(c) == "Cs" for c in name):
        raise UbiasError(f"--licensee {name!a}: this is blank or not text. Give a name.")
    if (other := known.get(_plain(name), name)) != name:
        raise UbiasError(
            f"--licensee {name!a} differs from the known licensee {other!a} only in case, spacing "
            f"or Unicode form. If they are the same, give that name as {path_of(key)} spells it. "
            "If not, add something that tells them apart."
        )
