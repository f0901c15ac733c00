import hashlib
import pickle
import stat
from dataclasses import replace

import numpy as np
import pytest

from ubias_mm import Key, UbiasError
from ubias_mm.watermark import key_file


def test_a_key_survives_saving(key, tmp_path):
    copy = Key.load(key.path)
    copy.save(tmp_path / "again.key")
    assert copy.fingerprint == key.fingerprint == hashlib.sha256(key.path.read_bytes()).hexdigest()
    assert copy.secret == key.secret
    assert np.array_equal(
        copy.class_marks.assignment.group_marks, key.class_marks.assignment.group_marks
    )
    assert [path.name for path in tmp_path.iterdir()] == ["again.key"]


def test_only_its_owner_can_read_it(key):
    assert stat.S_IMODE(key.path.stat().st_mode) == 0o600


def test_it_is_never_overwritten(key, tmp_path):
    (path := tmp_path / "taken.key").write_text("precious")
    with pytest.raises(UbiasError, match="never overwritten"):
        Key.load(key.path).save(path)
    assert path.read_text() == "precious"


def test_printing_it_shows_no_secret(key):
    assert key.secret.hex() not in repr(key) and "array" not in repr(key) + repr(
        key.class_marks.assignment
    )


def test_any_altered_byte_or_cut_is_noticed(key, tmp_path):
    content, path = key.path.read_bytes(), tmp_path / "damaged.key"
    random = np.random.default_rng(0)
    for position in [*random.integers(1500, size=60), *random.integers(len(content), size=40)]:
        altered = bytearray(content)
        altered[position] ^= 1
        for damaged in (altered, content[:position]):
            path.write_bytes(damaged)
            with pytest.raises(UbiasError, match=r"damaged\.key"):
                Key.load(path)


def test_a_newer_format_or_protocol_asks_for_an_upgrade(key, tmp_path, monkeypatch):
    newer = Key.load(key.path)
    with monkeypatch.context() as patch:
        patch.setattr(key_file, "FORMAT_VERSION", 3)
        newer.save(tmp_path / "format.key")
    protocol = replace(key.class_marks.protocol, version=99)
    replace(key, class_marks=replace(key.class_marks, protocol=protocol)).save(
        tmp_path / "marks.key"
    )
    replace(key, twins=replace(key.twins, version=99)).save(tmp_path / "twins.key")
    for name in ("format.key", "marks.key", "twins.key"):
        with pytest.raises(UbiasError, match="Upgrade"):
            Key.load(tmp_path / name)


def test_a_pickle_is_not_opened(tmp_path):
    class Hostile:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "hostile.key").write_bytes(pickle.dumps(Hostile()))
    with pytest.raises(UbiasError, match="not a ubias key"):
        Key.load(tmp_path / "hostile.key")
    assert not (tmp_path / "ran").exists()
