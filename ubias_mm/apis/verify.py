"""`verify`: did a suspect train on the marked data?"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ubias_mm.datasets import ledger
from ubias_mm.datasets.release import require_private_place, require_replaceable, write_private
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.audit import Audit
from ubias_mm.evaluation.probes import plan_probes
from ubias_mm.evaluation.suspects import Model, Preprocessing, is_url, open_answers, open_model
from ubias_mm.evaluation.suspects.answer_files import save_masks
from ubias_mm.evaluation.suspects.answer_table import save_table
from ubias_mm.evaluation.tables import read_label_map
from ubias_mm.evaluation.tally import reduced, tally
from ubias_mm.evaluation.verdict import Verdict, judge
from ubias_mm.parallel import progress
from ubias_mm.visualization.repetition import repeating_command
from ubias_mm.visualization.report import render_report
from ubias_mm.watermark.evidence import DEFAULT_ALPHA, check_alpha
from ubias_mm.watermark.key import Key


def verify(
    key: str | Path | Key,
    *,
    answers: str | Path | None = None,
    model: Model | None = None,
    checkpoint: str | Path | None = None,
    alpha: float = DEFAULT_ALPHA,
    looks: int = 1,
    queries: int | None = None,
    licensee: str | Sequence[str] = (),
    labels: str | None = None,
    label_map: str | Path | Mapping[int | str, str] | None = None,
    size: int | Sequence[int] | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    bgr: bool = False,
    save_answers: str | Path | None = None,
    report: str | Path | None = None,
    reveal: bool = False,
) -> Verdict:
    """Test a suspect's scores, or else its labels, against the key's secret draws.

    Args:
        key: The key of the release.
        answers: A CSV with the column file, and label or a score for each class or both. For
            segmentation, a folder of masks, or of scores as .npy files.
        model: In place of answers: an mm config, an ONNX file, "timm:NAME", "hf:NAME", a model's
            folder, a URL, an `Endpoint`, or a function of an (H, W, 3) uint8 RGB array.
        checkpoint: The weights, for an mm config or a timm name.
        alpha: The accepted chance of a false accusation.
        looks: How many suspects or retries share alpha. The p-value is multiplied by it.
        queries: Ask only this many of the probes, the best. Choose it before any answer is seen.
        licensee: Names to test beside those in the key's ledger, as when that is lost.
        labels: Whether answers are by "name" or "index", or in a "foreign" vocabulary.
        label_map: Our class name for each of the suspect's labels, or a CSV of label,class.
        size: With mean, std and bgr: the input of an ONNX, timm or Hugging Face model.
        save_answers: A new CSV or folder for the answers and scores, to repeat the audit from.
        report: An HTML page to write.
        reveal: Show the assignment and every licensee in the report.

    Example:
        >>> verify("owner.key", model="suspect.onnx").verdict
    """
    if (answers is None) == (model is None):
        raise UbiasError("Give either answers or a model.")
    if labels and model is not None:
        raise UbiasError("--labels describes a file of answers. Leave it out with a model.")
    check_alpha(alpha, looks)
    key = Key.load(key)
    key.require_release("give a verdict")
    _check_outputs(key, report, save_answers)
    licensees = ledger.licensees(key, licensee)
    plan, tallies, kept = plan_probes(key, queries), [], []
    mapping = None if label_map is None else read_label_map(label_map, key.classes)
    if model is None:
        names = [probe.name for probe in plan_probes(key)]
        suspect = open_answers(Path(str(answers)), key, "foreign" if mapping else labels, names)
    else:
        preprocessing = Preprocessing([size] if isinstance(size, int) else size, mean, std, bgr)
        suspect = open_model(model, checkpoint, key, preprocessing)

    replies = progress(suspect.answers(plan), "Asking the suspect", len(plan))
    for probe, answer in zip(plan, replies, strict=True):
        tallies.append(tally(probe, answer))
        if save_answers:
            kept.append(reduced(probe, answer))
    audit = Audit(key, plan, tallies, suspect.classes, mapping, licensees)
    verdict = judge(audit, alpha, looks, suspect.identity)

    if report:
        flags: dict[str, Any] = dict(answers=answers or save_answers, labels=labels)
        if isinstance(model, str | Path) and not is_url(str(model)):
            flags = dict(model=model, checkpoint=checkpoint, size=size, mean=mean, std=std, bgr=bgr)
        page = render_report(verdict, repeating_command(verdict, flags, label_map), reveal)
        write_private(report, page.encode(errors="backslashreplace"))
    # Last, since saved answers are never replaced: a later failure would block the rerun.
    if save_answers and key.task == "seg":
        save_masks(Path(save_answers), plan, kept)
    elif save_answers:
        save_table(Path(save_answers), plan, kept, audit.matching.names)
    return verdict


def _check_outputs(key: Key, report: str | Path | None, answers: str | Path | None) -> None:
    """Before any query is paid for. Both are private: a cheat's answers show the assignment."""
    if report:
        require_private_place(report, key)
        require_replaceable(Path(report), ".html", ".htm")
    if answers:
        require_private_place(answers, key)
        if os.path.lexists(answers):
            raise UbiasError(f"{answers} already exists. Save the answers under a new name.")
        if report and os.path.realpath(report) == os.path.realpath(answers):
            raise UbiasError(f"{answers} is also the report's name. Give each its own.")
        if key.task == "cls":
            require_replaceable(Path(answers), ".csv")
