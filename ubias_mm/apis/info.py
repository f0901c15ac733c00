"""`info`: all that is not secret about a key."""

from dataclasses import dataclass
from pathlib import Path

from ubias_mm.datasets import ledger
from ubias_mm.evaluation.probes import plan_probes
from ubias_mm.watermark.coin_test import least_p_value
from ubias_mm.watermark.evidence import combine
from ubias_mm.watermark.key import Key


@dataclass(frozen=True)
class KeyInfo:
    """It tells nothing of the secret, the draws, or which images are changed.

    Attributes:
        dataset: Its folder's name. That and `created` are None in format 1.
        evidence: For each kind in use, its `images` and its `queries`.
        min_ssim: With `min_psnr`, the least quality of a changed file.
        queries: Those of a whole audit, controls included.
        min_p_value: That of perfect answers, with these licensees.
        licensees: Each name in the ledger, with the day on which their copy was first written.
        not_for_release: Why the key is for experiments only, if it is.
    """

    task: str
    dataset: str | None
    split: str
    classes: list[str]
    images: int
    changed: int
    evidence: dict[str, dict[str, int]]
    min_ssim: float
    min_psnr: float
    queries: int
    min_p_value: float
    format: int
    created: str | None
    key_fingerprint: str
    licensees: dict[str, str]
    not_for_release: str | None


def info(key: str | Path | Key) -> KeyInfo:
    """Describe a key. The dataset is not needed.

    Example:
        >>> info("owner.key").licensees
    """
    key = Key.load(key)
    licensees = ledger.read(key)
    least = [1 / key.class_marks.possibilities] if key.class_marks.in_use else []
    least += [least_p_value(len(key.twins.pairs), 1 + len(licensees))] if key.twins else []
    return KeyInfo(
        task="multilabel" if key.multilabel else key.task,
        dataset=key.dataset,
        split=key.split,
        classes=key.classes,
        images=len(key.index),
        changed=key.num_changed,
        evidence={
            kind.name: dict(images=int(kind.changed(key).sum()), queries=queries)
            for kind in key.kinds
            if (queries := len(kind.probes(key)))
        },
        min_ssim=key.budget.ssim,
        min_psnr=key.budget.psnr,
        queries=len(plan_probes(key)),
        min_p_value=combine(least),
        format=key.format,
        created=key.created,
        key_fingerprint=key.fingerprint,
        licensees=licensees,
        not_for_release=key.why_not_for_release,
    )
