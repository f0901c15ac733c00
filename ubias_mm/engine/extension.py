"""A key for a second release: the first key's marks, assignment and probes, on more images."""

import warnings
from dataclasses import replace

import numpy as np
from mmengine.config import Config

from ubias_mm.datasets.survey import Survey
from ubias_mm.errors import UbiasError, UbiasWarning, listing
from ubias_mm.watermark.assignment import NONE
from ubias_mm.watermark.index import ImageIndex
from ubias_mm.watermark.key import IGNORE, Key


def carry_over(old: Key, survey: Survey) -> Key:
    """`old` for the surveyed dataset, with none of the new images marked yet.

    The survey is narrowed to the new images that can be marked.
    """
    source = survey.source
    old.require_release("be extended")
    if lost := [name for name in old.classes if name not in source.classes]:
        raise UbiasError(
            f"{source.root}: it lacks these classes of {old.path}:{listing(lost)}Keep them, even "
            "if empty, or fit a new key without --extend."
        )
    renumbered = np.array([source.classes.index(name) for name in old.classes])
    groups = np.full(len(source.classes), NONE)
    groups[renumbered] = old.assignment.class_groups
    if added := [name for name in source.classes if name not in old.classes]:
        warnings.warn(
            f"New classes have no marks, so they stay unmarked: {', '.join(added)}.",
            UbiasWarning,
            stacklevel=1,
        )

    index, is_new = _carry_strengths(old, survey, renumbered)
    survey.open_to_selection = is_new & (groups[index.labels] != NONE)
    survey.markable &= survey.open_to_selection
    if not is_new.any() and len(index) == len(old.index):
        raise UbiasError(f"{source.root}: it has no image that {old.path} lacks. Use that key.")
    control_labels = old.protocol.control_labels
    if old.task == "seg":
        renumbered = np.r_[renumbered, np.full(IGNORE + 1 - len(renumbered), IGNORE)]
    return replace(
        old,
        classes=source.classes,
        split=source.split,
        label_table=source.label_table,
        assignment=replace(old.assignment, class_groups=groups),
        index=index,
        protocol=replace(
            old.protocol, control_labels=renumbered[control_labels].astype(control_labels.dtype)
        ),
    )


def rank_only(cfg: Config, old: Key) -> None:
    """Make a DWN config learn no marks, and mark as the old key did."""
    marking = cfg.marking
    if marking.rate is None:
        marking.rate = old.index.num_marked / len(old.index)
    marking.update(psnr=old.budget.psnr, ssim=old.budget.ssim)
    cfg.model.hider = None
    ranks = marking.selection == "hardest"
    cfg.model.loss_weights = dict.fromkeys(cfg.model.loss_weights, 0) | dict(task=int(ranks))


def _carry_strengths(
    old: Key, survey: Survey, renumbered: np.ndarray
) -> tuple[ImageIndex, np.ndarray]:
    """The new index, with the first release's strengths, and (images,) which of them are new."""
    index, before = survey.index, old.index
    strengths, is_new = np.zeros(len(index), np.float32), np.ones(len(index), bool)
    released, faults = np.isin(index.pixel_digests, before.released_digests), []
    for row, sample in enumerate(survey.source.samples):
        if released[row]:
            faults.append(f"{sample.path}: already marked; put its original in its place")
        elif rows := before.rows_with_pixels(index.pixel_digests.item(row)):
            is_new[row], strengths[row] = False, before.strengths[rows[0]]
            if not strengths[row]:
                continue
            if old.task == "cls" and renumbered[before.labels[rows[0]]] != index.labels[row]:
                faults.append(f"{sample.path}: released as another class; restore or remove it")
            elif not survey.markable[row] and not before.rows_with_file(
                index.file_digests.item(row)
            ):
                faults.append(f"{sample.path}: a converted copy of a marked image; remove it")
    if faults:
        raise UbiasError(
            f"{old.path} cannot be extended to these images:{listing(faults)}--extend takes the "
            "first release's originals together with the new images."
        )
    if is_new.all():
        raise UbiasError(
            f"{survey.source.root}: it has none of the images of {old.path}. --extend takes the "
            "first release's originals together with the new images."
        )
    return replace(index, strengths=strengths, released_digests=before.released_digests), is_new
