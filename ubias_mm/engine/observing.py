"""The networks that twins are made against, and how hard they find each image."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from mmcv.cnn import fuse_conv_bn
from torch import nn

from ubias_mm.datasets.images import enough_memory, resize
from ubias_mm.engine.fit_inputs import FitInputs
from ubias_mm.engine.selection import sample_by_class
from ubias_mm.engine.settings import TwinSettings
from ubias_mm.engine.workbench import Arrays
from ubias_mm.errors import UbiasError
from ubias_mm.models import AutoencoderHead, ClassifierHead
from ubias_mm.models.batches import to_batch
from ubias_mm.models.linear_probe import fit_linear_probe
from ubias_mm.models.observers import Observer
from ubias_mm.parallel import parallel_map
from ubias_mm.ranks import in_shares
from ubias_mm.watermark import draws
from ubias_mm.watermark.assignment import NONE

_BATCH = 64
_LEAST_RANKED = 5000


def prepare_observers(
    inputs: FitInputs, settings: TwinSettings, wanted: int, losses: np.ndarray
) -> tuple[list[Observer], np.ndarray]:
    """The task head, then the pretrained network if there is one, and (images,) how hard each is.

    Args:
        wanted: The number of twins. A large split is sampled, and the rest is NaN.
        losses: The task head's. They rank masks, and images if there is no pretrained network.
    """
    observers = nn.ModuleList([own := _task_head(inputs, settings)])
    if inputs.pretrained:
        backbone = fuse_conv_bn(inputs.pretrained.eval())
        classes = len(inputs.survey.source.classes)
        classifier = own.classifier and nn.Linear(backbone.widths[-1], classes)
        observers.append(Observer(backbone, backbone.widths, classifier, settings.pretrained))
    found = [part for part in observers.to(own.device) if isinstance(part, Observer)]

    def rank() -> Arrays:
        hardness, items = losses, inputs.dataset.items
        _learn_dataset(own, features_of(own, (view for _, (view, _) in _some(items, own))))
        if inputs.pretrained and (classifier := found[-1].classifier):
            count = max(_LEAST_RANKED, settings.candidates * wanted)
            hardness = -_fit_and_rank(inputs, found[-1], classifier, count)
        elif inputs.pretrained:
            images = (image for (image, _), _ in _some(items, found[-1]))
            _learn_dataset(found[-1], features_of(found[-1], images))
        state = observers.state_dict()
        return {name: value.cpu().numpy() for name, value in state.items()} | dict(ranks=hardness)

    saved = inputs.workbench.remember("observers", rank)
    hardness = saved.pop("ranks")
    observers.load_state_dict({name: torch.from_numpy(value) for name, value in saved.items()})
    return found, hardness


@torch.no_grad()
def features_of(observer: Observer, images: Iterable[np.ndarray]) -> list[torch.Tensor]:
    """(N, cells, width) for each stage, from images of any shapes."""
    views, found = (_as_seen(observer, image) for image in images), []
    while batch := list(islice(views, _BATCH)):
        found.append(observer(to_batch(torch.from_numpy(np.stack(batch)).to(observer.device))))
    return [torch.cat(stage) for stage in zip(*found, strict=True)]


def _some[Item](items: Sequence[Item], observer: Observer) -> Sequence[Item]:
    """Enough to learn how the features vary. Each cell is a sample of them."""
    return items[:: -(-len(items) * observer.sight.grid**2 // _LEAST_RANKED)]


def _as_seen(observer: Observer, image: np.ndarray) -> np.ndarray:
    side = observer.sight.sides[-1]
    return resize(image, (side, side))


def _learn_dataset(observer: Observer, features: list[torch.Tensor]) -> None:
    for novelty, stage in observer.by_stage(features):
        novelty.learn_dataset(stage)


def _task_head(inputs: FitInputs, settings: TwinSettings) -> Observer:
    head = copy.deepcopy(inputs.dwn.heads["task"]) if "task" in inputs.dwn.heads else None
    if not isinstance(head, ClassifierHead | AutoencoderHead):
        raise UbiasError(
            "Twins need a ClassifierHead or an AutoencoderHead as the DWN's task head, with a "
            "weight for 'task'. Add them, or set twins=None."
        )
    head.encoder.out_indices = range(len(head.encoder.widths))
    classifier = next((part for part in head.modules() if isinstance(part, nn.Linear)), None)
    sight = replace(settings.task_head, sides=(inputs.dataset.overview,))
    return Observer(fuse_conv_bn(head.encoder.eval()), head.encoder.widths, classifier, sight)


def _fit_and_rank(
    inputs: FitInputs, observer: Observer, classifier: nn.Linear, count: int
) -> np.ndarray:
    """Fit the observer to the dataset, and return (images,) margins with each image left out."""
    survey, labels = inputs.survey, inputs.survey.index.labels
    order = draws.uniform(inputs.secret, "twin candidates", len(labels)) + survey.markable
    rows = np.sort(sample_by_class(labels, labels != NONE, count, order))

    def load(row: int) -> np.ndarray:
        sample = survey.source.samples[row]
        with enough_memory(sample.path):
            return _as_seen(observer, sample.read(decoded_before=True).pixels)

    def features_at(share: Sequence[int]) -> list[tuple[np.ndarray, ...]]:
        stages = features_of(observer, parallel_map(load, share, "Ranking images for twins"))
        return list(zip(*(stage.cpu().numpy() for stage in stages), strict=True))

    by_stage = zip(*in_shares(features_at, rows.tolist()), strict=True)
    features = [torch.from_numpy(np.stack(stage)).to(observer.device) for stage in by_stage]
    _learn_dataset(observer, features)
    truths = torch.from_numpy(labels[rows]).long().to(observer.device)
    margins = np.full(len(labels), np.nan)
    margins[rows] = fit_linear_probe(classifier, features[-1].mean(1), truths).cpu()
    return margins
