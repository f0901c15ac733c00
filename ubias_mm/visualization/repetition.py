"""The command by which another expert repeats an audit."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ubias_mm.datasets import ledger
from ubias_mm.evaluation.verdict import Verdict


def repeating_command(verdict: Verdict, suspect: Mapping[str, Any], label_map: Any) -> str:
    """Capitals stand for what was given in Python, or must not be shown.

    Args:
        suspect: The values of the flags that name it.
    """
    key, flags = verdict.audit.key, dict(suspect)
    if "model" not in flags:
        flags["answers"] = flags["answers"] or ("MASKS" if key.task == "seg" else "ANSWERS.csv")
        if "controls" in verdict.class_matching and key.task == "cls":
            flags["labels"] = flags["labels"] or "foreign"
    flags = dict(key=key.path.name if key.path else "KEY") | flags
    flags |= dict(alpha=verdict.alpha, looks=verdict.looks, queries=verdict.queries)
    flags["label-map"] = "MAP.csv" if isinstance(label_map, Mapping) else label_map
    words = ["ubias", "verify"]
    for name, value in flags.items():
        words += _words(f"--{name}", value)
    recorded = ledger.read(key)
    for number, name in enumerate(n for n in verdict.licensees if n not in recorded):
        words += _words("--licensee", name if name in verdict.named else f"NAME{number + 1}")
    return shlex.join(words)


def _words(flag: str, value: Any) -> list[str]:
    if value is None or isinstance(value, bool):
        return [flag] if value else []
    if not isinstance(value, str | Path | int | float):
        return [flag, *map(str, value)]
    return [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]
