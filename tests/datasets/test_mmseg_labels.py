import pytest

from ubias_mm.datasets.mmseg_labels import metainfo

# isort: split
from mmseg.datasets import ADE20KDataset, CityscapesDataset, PascalVOCDataset


@pytest.mark.parametrize("dataset", [ADE20KDataset, CityscapesDataset, PascalVOCDataset])
def test_they_are_what_importing_gives(dataset):
    assert metainfo(dataset.__module__.rpartition(".")[2]) == dataset.METAINFO
