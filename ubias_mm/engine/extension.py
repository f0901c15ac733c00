"""A key for a second release: all that the first key holds, on more images."""

import warnings
from dataclasses import replace

import numpy as np
from mmengine.config import Config

from ubias_mm.datasets.survey import Survey
from ubias_mm.errors import UbiasError, UbiasWarning, in_a_line, listing
from ubias_mm.watermark.assignment import IGNORE, NONE
from ubias_mm.watermark.index import ImageIndex
from ubias_mm.watermark.key import Key
from ubias_mm.watermark.sketches import Gallery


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
    groups[renumbered] = old.class_marks.assignment.class_groups
    if not old.twins and (added := [name for name in source.classes if name not in old.classes]):
        warnings.warn(
            f"New classes have no marks, so they stay unmarked: {in_a_line(added)}.",
            UbiasWarning,
            stacklevel=1,
        )

    index, old_rows = _match_rows(old, survey, renumbered)
    is_new = old_rows == NONE
    survey.markable &= ~_copies_of_old_images(old, survey, index, old_rows, renumbered)
    survey.open_to_selection = is_new & (bool(old.twins) | (groups[index.labels] != NONE))
    survey.markable &= survey.open_to_selection
    if not is_new.any() and len(index) == len(old.index):
        raise UbiasError(f"{source.root}: it has no image that {old.path} lacks. Use that key.")
    if old.task == "seg":
        renumbered = np.r_[renumbered, np.full(IGNORE + 1 - len(renumbered), IGNORE)]

    labels = renumbered[old.controls.labels].astype(old.controls.labels.dtype)
    return replace(
        old,
        classes=source.classes,
        split=source.split,
        label_table=source.label_table,
        index=index,
        controls=replace(old.controls, labels=labels),
        class_marks=replace(
            old.class_marks,
            assignment=replace(old.class_marks.assignment, class_groups=groups),
            strengths=old.class_marks.strengths[old_rows] * ~is_new,
        ),
        twins=old.twins and replace(old.twins, pairs=old.twins.pairs.renumbered(renumbered)),
    )


def rank_only(cfg: Config, old: Key) -> None:
    """Make a DWN config learn no marks, and mark as the old key did."""
    marking = cfg.marking
    if marking.rate is None:
        marking.rate = old.num_changed / len(old.index)
    marking.update(psnr=old.budget.psnr, ssim=old.budget.ssim)
    cfg.model.hider = None
    if not old.twins:
        cfg.twins = None
    ranks = marking.selection == "hardest" or bool(cfg.get("twins"))
    cfg.model.loss_weights = dict.fromkeys(cfg.model.loss_weights, 0) | dict(task=int(ranks))


def _as_indexed_before(survey: Survey, before: ImageIndex) -> ImageIndex:
    """The survey's index. A 16-bit file that the old key read by its high byte stays so."""
    index, digests = survey.index, survey.index.pixel_digests.copy()
    for row in np.flatnonzero(digests != survey.high_byte_digests):
        rows = before.rows_with_pixels(survey.high_byte_digests.item(row))
        # Dark files may all have the same high bytes.
        if len(rows) == 1 or (rows and before.rows_with_file(index.file_digests.item(row))):
            digests[row] = survey.high_byte_digests[row]
    return replace(index, pixel_digests=digests)


def _copies_of_old_images(
    old: Key, survey: Survey, index: ImageIndex, old_rows: np.ndarray, renumbered: np.ndarray
) -> np.ndarray:
    """(images,) the new ones that are old ones, resized or re-saved. None may be a marked one."""
    before, is_new = old.index, old_rows == NONE
    new_rows = np.flatnonzero(is_new)
    assert index.sketches is not None
    if before.sketches is not None:
        known, changed = before.sketches, old.changed
    else:
        known, changed = index.sketches[~is_new], old.changed[old_rows[~is_new]]
        absent = old.changed & ~np.isin(before.pixel_digests, index.pixel_digests)
        if np.isin(renumbered[before.labels[absent]], index.labels[new_rows]).any():
            raise UbiasError(
                f"{survey.source.root}: it lacks {absent.sum():,} images that {old.path} marks, "
                "and their classes have new ones. This key cannot tell whether those are the same "
                "pictures, re-saved. Extend it with the originals back in place; the new key can "
                "tell, so extend that one to remove them."
            )
    new, rows = Gallery(known).matches(index.sketches[new_rows]).T
    if faults := [survey.source.samples[r].path for r in np.unique(new_rows[new[changed[rows]]])]:
        raise UbiasError(
            f"These are resized or re-saved copies of images that {old.path} marks:"
            f"{listing(faults)}Remove them, or put the originals in their place."
        )
    return np.isin(np.arange(len(index)), new_rows[new])


def _match_rows(old: Key, survey: Survey, renumbered: np.ndarray) -> tuple[ImageIndex, np.ndarray]:
    """The new index, and (images,) each one's row in the old one, or NONE."""
    index, before = _as_indexed_before(survey, old.index), old.index
    old_rows = np.full(len(index), NONE)
    released = np.isin(index.pixel_digests, before.released_digests)
    released |= np.isin(survey.high_byte_digests, before.released_digests)
    faults = []
    for row, sample in enumerate(survey.source.samples):
        if released[row]:
            faults.append(f"{sample.path}: already marked; put its original in its place")
        elif rows := before.rows_with_pixels(index.pixel_digests.item(row)):
            old_rows[row] = rows[0]
            if not old.changed[rows[0]]:
                continue
            own = sample.labels or [sample.label]
            if old.task == "cls" and renumbered[before.labels[rows[0]]] not in own:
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
    if (old_rows == NONE).all():
        raise UbiasError(
            f"{survey.source.root}: it has none of the images of {old.path}. --extend takes the "
            "first release's originals together with the new images."
        )
    return replace(index, released_digests=before.released_digests), old_rows
