"""From a trained DWN to a key, step by step. The secret draws come last."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from ubias_mm.datasets.marked_classes import check_marked_classes
from ubias_mm.engine import selection
from ubias_mm.engine.clean_model import CleanModel
from ubias_mm.engine.fit_inputs import FitInputs
from ubias_mm.engine.probe_material import choose_controls, settle_protocol
from ubias_mm.engine.strengths import with_strengths
from ubias_mm.engine.twin_making import count_twins, make_twins
from ubias_mm.ranks import on_first_rank
from ubias_mm.watermark import draws
from ubias_mm.watermark.assignment import NONE, Assignment, group_classes
from ubias_mm.watermark.class_marks import ClassMarks
from ubias_mm.watermark.key import Key

_LEAST_RANKED, _RANKED_FOR_EACH = 100_000, 20


def make_key(inputs: FitInputs) -> Key:
    survey, marking, source = inputs.survey, inputs.settings.marking, inputs.survey.source
    count = selection.images_to_mark(marking.rate, survey)
    random_order = draws.uniform(inputs.secret, "selection", len(survey.index))
    losses = _rank(inputs, count, random_order)
    priority = losses if marking.selection == "hardest" else random_order
    queues = selection.queues_by_class(survey.index.labels, survey.markable, priority)
    for_marks, for_twins = _share_out(inputs, queues, count)

    twins, twin_digests = make_twins(inputs, for_twins, losses, random_order)
    first_choice = np.zeros(len(survey.index), bool)
    for queue, quota in zip(queues, for_marks + for_twins, strict=True):
        first_choice[queue[:quota]] = for_marks.any()
    # Batch norms differ a little between ranks, and so would their exports.
    key = inputs.earlier or on_first_rank(lambda: _new_key(inputs, losses, first_choice))
    key = replace(
        key,
        twins=twins,
        index=key.index.with_released(twin_digests),
        dataset=source.root.resolve().name if source.root else None,
        created=datetime.now(UTC).date().isoformat(),
        columns=source.columns,
        multilabel=source.multilabel,
    )

    queues = [queue[~key.changed[queue]] for queue in queues]
    key = with_strengths(key, survey, queues, for_marks)
    check_marked_classes(key, source, (source.samples[row] for row in np.flatnonzero(key.changed)))
    return key


def _rank(inputs: FitInputs, count: int, random_order: np.ndarray) -> np.ndarray:
    """(images,) the task head's losses. A large split is sampled, and the rest is NaN."""
    if "task" not in inputs.dwn.heads or not count:
        return random_order
    survey, hardest = inputs.survey, inputs.settings.marking.selection == "hardest"
    most = max(_LEAST_RANKED, _RANKED_FOR_EACH * count * hardest)
    labels, usable = survey.index.labels, survey.open_to_selection
    rows = np.sort(selection.sample_by_class(labels, usable, most, random_order))
    return selection.task_losses(inputs.dwn, inputs.dataset, rows)


def _share_out(
    inputs: FitInputs, queues: list[np.ndarray], count: int
) -> tuple[np.ndarray, np.ndarray]:
    """How many images of each queue get a class mark, and how many get twins."""
    wanted = selection.quotas(list(map(len, queues)), count)
    with_a_mark = wanted * (not inputs.survey.source.multilabel)
    if inputs.earlier and wanted.any():  # A class that is new to the key can only have twins.
        labels = inputs.survey.index.labels[[queue[0] for queue in queues]]
        marks = inputs.earlier.class_marks
        with_a_mark *= (marks.assignment.class_groups[labels] != NONE) & marks.in_use
    classes = min(int(np.count_nonzero(with_a_mark)), inputs.dwn.num_marks)
    twins = count_twins(inputs.settings.twins, wanted.sum(), classes)
    for_marks = selection.quotas(with_a_mark, wanted.sum() - twins)
    if inputs.settings.twins:
        return for_marks, selection.quotas(wanted - for_marks, inputs.settings.twins.most)
    return for_marks, wanted - for_marks


def _new_key(inputs: FitInputs, losses: np.ndarray, first_choice: np.ndarray) -> Key:
    """With its class marks and their probes, but no image changed yet."""
    survey, settings, dwn, secret = inputs.survey, inputs.settings, inputs.dwn, inputs.secret
    source, embedder, clean_model = survey.source, dwn.hider.export(), None
    if source.task == "cls" and "task" in dwn.heads:
        clean_model = CleanModel(dwn.heads["task"], inputs.dataset.overview)
    controls = choose_controls(inputs, losses)
    protocol = settle_protocol(inputs, controls, first_choice, clean_model)
    groups = group_classes(survey.marked_classes, len(source.classes), dwn.num_marks)
    if clean_model and first_choice.any() and (weight := settings.probes.handicap_weight):
        scores = clean_model.expected_scores(protocol, embedder, dwn.num_marks, groups)
        protocol = replace(protocol, handicaps=np.rint(weight * scores).astype(int))
    if settings.marking.pairing == "random":
        assignment = Assignment.draw(secret, groups, dwn.num_marks)
    else:
        assignment = Assignment.by_label(groups, dwn.num_marks)
    strengths = np.zeros(len(survey.index), np.float32)
    return Key(
        task=source.task,
        classes=source.classes,
        split=source.split,
        secret=secret,
        label_table=source.label_table,
        budget=settings.marking.budget,
        index=survey.index,
        controls=controls,
        class_marks=ClassMarks(assignment, embedder, protocol, strengths),
    )
