import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from tests.support import Simulated, cheating_answer, picture, quick_fit, scene_mask, snapshot
from ubias_mm import MarkedDataset, UbiasError, mark, probes, verify
from ubias_mm.datasets.layouts import read_source


def write_shard(path, numbers, **columns):
    """Each further column is a function of the row's number, with its feature."""
    columns = dict(image=(lambda n: photo(n), datasets.Image())) | columns
    rows = {name: [make(n) for n in numbers] for name, (make, _) in columns.items()}
    features = datasets.Features({name: feature for name, (_, feature) in columns.items()})
    datasets.Dataset.from_dict(rows, features).to_parquet(path, batch_size=5)


def photo(number):
    return Image.fromarray(picture(number, (48, 64)))


LABEL = (lambda n: n % 2, datasets.ClassLabel(names=["dog", "cat"]))
NOTE = (lambda n: f"note {n}", datasets.Value("string"))
MASK = (lambda n: Image.fromarray(scene_mask(n)), datasets.Image())


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """Its test split repeats the first training image."""
    root = tmp_path_factory.mktemp("hub")
    shards = {
        "train-00000-of-00002": range(18),
        "train-00001-of-00002": range(18, 36),
        "test-00000-of-00001": [0, *range(50, 70)],
    }
    for name, numbers in shards.items():
        write_shard(root / f"pets/data/{name}.parquet", numbers, note=NOTE, label=LABEL)
    key = quick_fit(root / "pets", root / "key", rate=0.9)
    return root, key, mark(root / "pets", root / "out", key)


def load(path):
    return datasets.load_dataset(str(path), cache_dir=path.parent / "cache")


def test_only_the_chosen_images_change_and_datasets_opens_the_release(hub):
    root, key, result = hub
    assert key.classes == ["dog", "cat"] and not result.left_out and result.min_ssim >= 0.99
    before, after = load(root / "pets"), load(root / "out")
    assert after["train"].features == before["train"].features
    assert snapshot(root / "out").items() & snapshot(root / "pets").items() == {
        entry for entry in snapshot(root / "pets").items() if "test" in entry[0]
    }
    changed = [
        old.pop("image").tobytes() != new.pop("image").tobytes() and old == new
        for old, new in zip(before["train"], after["train"], strict=True)
    ]
    assert changed == key.changed.tolist() and sum(changed) == 32 and not changed[0]
    assert verify(key, model=Simulated(cheating_answer)).verdict == "detected"


def test_the_schema_and_the_row_groups_stay_and_no_original_does(hub):
    root, key, _ = hub
    name = "data/train-00000-of-00002.parquet"
    old, new = pq.ParquetFile(root / "pets" / name), pq.ParquetFile(root / "out" / name)
    assert new.schema_arrow.equals(old.schema_arrow, check_metadata=True)
    assert [new.metadata.row_group(n).num_rows for n in range(new.num_row_groups)] == [5, 5, 5, 3]
    content = (root / "out" / name).read_bytes()
    for cell, changed in zip(old.read()["image"].to_pylist(), key.changed, strict=False):
        assert (cell["bytes"][2000:2100] in content) != changed
    with pytest.raises(UbiasError, match="would be published"):
        probes(root / "out/probes", key)


def test_the_wrapper_gives_the_release(hub):
    root, key, _ = hub
    wrapped = MarkedDataset(load(root / "pets")["train"], key, np.asarray)
    for item, released in zip(wrapped, load(root / "out")["train"], strict=True):
        assert np.array_equal(item["image"], released["image"]) and item["note"] == released["note"]


def test_masks_in_parquet_never_change(tmp_path):
    write_shard(tmp_path / "data/train.parquet", range(12), annotation=MASK, note=NOTE)
    (tmp_path / "data/id2label.json").write_text('{"0": "bg", "1": "a", "2": "b", "3": "c"}')
    key = quick_fit(tmp_path / "data", tmp_path / "key")
    mark(tmp_path / "data", tmp_path / "out", key)
    before, after = (load(tmp_path / name)["train"] for name in ("data", "out"))
    pairs = list(zip(before, after, strict=True))
    assert key.classes == ["bg", "a", "b", "c"]
    for column, changed in (("image", 6), ("annotation", 0)):
        assert sum(a[column].tobytes() != b[column].tobytes() for a, b in pairs) == changed
    assert verify(key, model=Simulated(cheating_answer)).verdict == "detected"


def test_a_second_column_of_the_same_pictures_stops_the_release(tmp_path):
    small = (lambda n: photo(n).resize((32, 24)), datasets.Image())
    write_shard(shard := tmp_path / "data/train.parquet", range(6), preview=small, label=LABEL)
    with pytest.raises(UbiasError, match=r"image, preview.*--image-column"):
        read_source(shard)
    key = quick_fit(shard, tmp_path / "key", rate=1, image_column="image")
    with pytest.raises(UbiasError, match="a column holds a copy"):
        mark(shard.parent, tmp_path / "out", key)


def test_lists_of_labels_are_several_and_two_label_columns_are_unclear(tmp_path):
    lists = (lambda n: [[0], [0, 1], []][n % 3], datasets.List(LABEL[1]))
    write_shard(tmp_path / "a/train.parquet", range(3), labels=lists)
    assert [sample.labels for sample in read_source(tmp_path / "a").samples] == [(0,), (0, 1), ()]
    fine = (lambda n: n % 3, datasets.ClassLabel(names=list("xyz")))
    write_shard(tmp_path / "b/train.parquet", range(6), coarse=LABEL, fine=fine)
    with pytest.raises(UbiasError, match="--label-column, from: coarse, fine"):
        read_source(tmp_path / "b")


def test_a_shard_that_is_cut_short_is_named(tmp_path):
    write_shard(shard := tmp_path / "train.parquet", range(3), label=LABEL)
    shard.write_bytes(shard.read_bytes()[:-50])
    with pytest.raises(UbiasError, match=r"train\.parquet: damaged"):
        read_source(tmp_path)
