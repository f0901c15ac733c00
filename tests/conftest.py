import os

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_CACHE"] = os.devnull  # No test may lean on weights that this machine has.
os.environ["HF_DATASETS_OFFLINE"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"  # The tests run in parallel processes.

import pytest

import ubias_mm
from tests.support import NO_TWINS, quick_fit, write_folders, write_voc
from ubias_mm.datasets import synthetic


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """Ten classes in train and test folders."""
    root = tmp_path_factory.mktemp("shapes") / "data"
    synthetic.write_classification(root, dict(train=12, test=3), seed=0)
    return root


@pytest.fixture(scope="session")
def key(shapes):
    return quick_fit(shapes, shapes.parent / "shapes.key", rate=0.25)


@pytest.fixture(scope="session")
def marks_key(shapes):
    """Class marks alone."""
    return quick_fit(shapes, shapes.parent / "marks.key", 0.25, NO_TWINS)


@pytest.fixture(scope="session")
def marked_shapes(shapes, key):
    ubias_mm.mark(shapes, shapes.parent / "marked", key)
    return shapes.parent / "marked"


@pytest.fixture(scope="session")
def voc(tmp_path_factory):
    return write_voc(tmp_path_factory.mktemp("voc") / "VOC2012")


@pytest.fixture(scope="session")
def seg_key(voc):
    return quick_fit(voc, voc.parent / "voc.key")


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    """An auxiliary set of ten classes."""
    return write_folders(tmp_path_factory.mktemp("digits"), "0123456789", each=3)
