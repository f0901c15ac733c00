"""Results as text for people."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ubias_mm.errors import in_a_line

if TYPE_CHECKING:  # Some of these import torch, which most verbs do without.
    from ubias_mm.apis.demo import DemoResult
    from ubias_mm.apis.info import KeyInfo
    from ubias_mm.apis.mark import MarkResult
    from ubias_mm.apis.rehearse import Rehearsal
    from ubias_mm.apis.trace import Trace
    from ubias_mm.evaluation.verdict import Verdict

_TASKS = dict(cls="classification", multilabel="multi-label classification", seg="segmentation")


def _block(title: str, rows: dict[str, str], closing: str = "") -> str:
    width = max(map(len, rows), default=0)
    lines = [title, *(f"  {name:<{width}}  {value}" for name, value in rows.items())]
    return "\n".join(lines + textwrap.wrap(closing, 96))


def of_key(key: KeyInfo, title: str) -> str:
    rows = {"Dataset": repr(key.dataset)} if key.dataset else {}
    rows |= {
        "Task": _TASKS[key.task],
        "Classes": f"{len(key.classes):,}: {in_a_line(key.classes)}",
        "Covers": f"{key.images:,} images (split: {key.split})",
        "Changes": f"{key.changed:,} of them, at PSNR >= {key.min_psnr:g} dB and SSIM >= "
        f"{key.min_ssim:g} each",
    }
    for name in ("twins", "class_marks"):
        kind = key.evidence.get(name)
        rows[_title(name)] = f"{kind['images']:,} images" if kind else "none"
    names = [f"{name!r} ({day})" for name, day in key.licensees.items()]
    rows |= {
        "An audit takes": f"{key.queries:,} queries",
        "Least p-value": f"{key.min_p_value:.2g}",
        "Format": f"{key.format}, made on {key.created or 'a day that it does not record'}",
        "Fingerprint": key.key_fingerprint,
        "Licensees": "\n    ".join([f"{len(names):,}", *names]) if names else "none",
    }
    closing = "Keep the key secret, and back it up: without it nothing can be proved."
    if cause := key.not_for_release:
        closing = f"This key is for experiments, and `mark` and `verify` refuse it: {cause}."
    return _block(title, rows, closing)


def _title(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _licensee_rows(licensees: Mapping[str, float], named: Sequence[str]) -> dict[str, str]:
    rows = {}
    if named:
        rows["Named"] = ", ".join(f"{name!r} (p = {licensees[name]:.3g})" for name in named)
    if others := [p for name, p in licensees.items() if name not in named]:
        rows["Not named"] = f"{len(others):,} licensee(s), at p >= {min(others):.3g}"
    return rows


def of_trace(result: Trace) -> str:
    rows = {
        "p-value": f"{result.p_value:.3g} (alpha {result.alpha:g}; the least possible is "
        f"{result.min_p_value:.3g})",
        "Read": f"{result.images:,} images; {result.skipped:,} other or damaged files",
        "Matched": f"{result.matched:,} of the key's images with twins",
        **_licensee_rows(result.licensees, result.named),
        "Key fingerprint": result.key_fingerprint,
    }
    return _block(f"Verdict: {result.verdict}", rows, result.reason)


def of_release(result: MarkResult) -> str:
    rows = {
        "Marked": f"{result.marked:,} of {result.images:,} images (split: {result.split})",
        "Measured": f"{result.measured:,} of the marked files",
        "SSIM": f"mean {result.ssim:.4f}, least {result.min_ssim:.4f}",
        "PSNR": f"mean {result.psnr:.1f} dB, least {result.min_psnr:.1f} dB",
        "Key fingerprint": result.key_fingerprint,
    }
    if result.not_covered:
        rows["Not covered"] = ", ".join(f"{n:,} ({why})" for why, n in result.not_covered.items())
    if result.unmarked_classes:
        rows["Unmarked classes"] = in_a_line(result.unmarked_classes)
    if result.sheet:
        rows["Worst images"] = f"{result.sheet} (it shows originals, so keep it private)"
    closing = "Publish the fingerprint with the release. Never publish the key or the originals."
    if result.licensee:
        rows["Licensee"] = repr(result.licensee)
        closing += " Give this copy to that licensee alone, and back up the ledger beside the key."
    summary = _block(f"Wrote the marked copy to {result.out}", rows, closing)
    paths: dict[str, list[str]] = {}
    for entry in result.left_out:
        paths.setdefault(entry.reason, []).append(entry.path)
    lines = (f"  {in_a_line(names)} ({reason})" for reason, names in paths.items())
    return "\n".join([summary, "Left out of the copy:", *lines]) if paths else summary


def of_probes(paths: list[Path]) -> str:
    closing = (
        "Get one answer for each, and pass them to `ubias verify --answers`: a CSV with the "
        "columns file,label and, if the suspect has scores, one for each class. For segmentation, "
        "pass a folder of masks, or of scores as .npy files, under the same names. The probes "
        "show the marks and the twins to whoever receives them."
    )
    return _block(f"Wrote {len(paths)} probes to {paths[0].parent}", {}, closing)


def of_verdict(verdict: Verdict, subject: str = "Verdict") -> str:
    rows = {
        "p-value": f"{verdict.p_value:.3g} (alpha {verdict.alpha:g}; the least possible is "
        f"{verdict.min_p_value:.3g})",
        "Queries": f"{verdict.queries:,}, answered with {verdict.answers}",
    }
    asked = {name: kind for name, kind in verdict.evidence.items() if kind["queries"]}
    for name, kind in asked.items() if len(verdict.evidence) > 1 else ():
        rows[_title(name)] = f"p = {kind['p_value']:.3g}, from {kind['queries']:,} queries"
    rows |= _licensee_rows(verdict.licensees, verdict.named)
    rows["Controls"] = (
        f"{verdict.control_accuracy:.0%} right, with classes matched {verdict.class_matching}"
    )
    if verdict.mean_class_accuracy is not None:
        rows["Mean class accuracy"] = (
            f"{verdict.mean_class_accuracy:.1%} on the marks (the paper's threshold is "
            f"{verdict.paper_threshold:.0%})"
        )
    if verdict.unmatched_share:
        rows["Counted as misses"] = f"{verdict.unmatched_share:.1%}: abstentions and other labels"
    if reused := verdict.suspect.get("answers taken from the journal"):
        rows["From the journal"] = f"{reused} answers, first asked {verdict.suspect['first asked']}"
    rows["Key fingerprint"] = verdict.key_fingerprint
    return _block(f"{subject}: {verdict.verdict}", rows, verdict.reason)


def of_rehearsal(result: Rehearsal) -> str:
    rows = {}
    for run in result.stand_ins:
        rows[f"{run.name}, marked data"] = (
            f"{run.verdict}, p = {run.p_value:.2g}; {result.metric} {run.score:.1f} "
            f"({run.score - run.clean_score:+.1f}) after {run.epochs:.1f} epochs"
        )
        rows[f"{run.name}, clean data"] = (
            f"{run.clean_verdict}, p = {run.clean_p_value:.2g}; "
            f"{result.metric} {run.clean_score:.1f}"
        )
    rows["Visibility"] = (
        f"SSIM {result.ssim:.4f} (least {result.min_ssim:.4f}), PSNR {result.psnr:.1f} dB (least "
        f"{result.min_psnr:.1f})"
    )
    if result.sheet:
        rows["Worst images"] = f"{result.sheet} (it shows marks, so keep it private)"
    return _block(f"Rehearsal {'passed' if result.passed else 'failed'}", rows, result.advice)


def of_demo(result: DemoResult) -> str:
    blocks = [
        of_release(result.release),
        of_verdict(result.cheating, f"Model trained on the marked copy ({result.cheating_score})"),
        of_verdict(result.clean, f"Model trained on the clean data ({result.clean_score})"),
        f"Before and after: {result.picture}\nThe report on the first model: {result.report}",
    ]
    return "\n" + "\n\n".join(blocks)
