"""Loading a suspect's weights without running anything that the file holds."""

import argparse
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from ubias_mm.errors import UbiasError, listing
from ubias_mm.evaluation.suspects.base import file_sha256

_DEEPEST = 4
_AVERAGED = re.compile(r"(?!.*online).*(?<![a-z])ema(?![a-z])", re.IGNORECASE)
_USUAL = re.compile(r"((state_dict|model_state_dict|model)\.)?(module\.)*")
_REMEDY = "Give the model that this checkpoint was trained as."


class Checkpoint:
    """A file of weights, under whatever entries and prefixes a trainer wrapped them in.

    Args:
        name: FILE, or FILE#ENTRY for one of several sets of weights.

    Attributes:
        content: All that the file holds.
        identity: For the report. `weights_for` adds the entry that it took.
    """

    def __init__(self, name: str | Path) -> None:
        self.path, self.entry = str(name), ""
        if "#" in self.path and not os.path.exists(name):
            self.path, _, self.entry = self.path.rpartition("#")
        self.identity = {"checkpoint": self.path, "checkpoint SHA-256": file_sha256(self.path)}
        try:
            if Path(self.path).suffix.lower() == ".safetensors":
                self.content: Any = safetensors.torch.load_file(self.path)
            else:
                with torch.serialization.safe_globals([argparse.Namespace]):  # timm's flags.
                    self.content = torch.load(self.path, map_location="cpu", weights_only=True)
            self._flat = dict(_flatten(self.content, "", _DEEPEST, set()))
        except Exception as error:
            raise UbiasError(
                f"{self.path}: refused. It is damaged, or holds objects other than weights, which "
                "could run code here. Ask for the model as safetensors or ONNX, or for its answers."
            ) from error

    def weights_for(self, model: torch.nn.Module) -> dict[str, Any]:
        """The entries under the prefix that names most of the model's own."""
        wanted = {name for name in model.state_dict() if not _is_optional(name)}
        found: Counter[str] = Counter()
        for name in self._flat:
            if not self.entry or name.startswith(f"{self.entry}."):
                starts = [0, *(dot.end() for dot in re.finditer(r"\.", name))]
                found.update(name[:start] for start in starts if name[start:] in wanted)
        if not found:
            place = f" under {self.entry!r}" if self.entry else ""
            raise UbiasError(f"{self.path} lacks weights{place} for this model. {_REMEDY}")
        most = max(found.values())
        prefix = self._choose([prefix for prefix, count in found.items() if count == most])
        if prefix:
            self.identity["checkpoint entry"] = prefix.removesuffix(".")
        return {n.removeprefix(prefix): v for n, v in self._flat.items() if n.startswith(prefix)}

    def load_into(self, model: torch.nn.Module) -> None:
        """A layer left at its random start would give answers that mean nothing."""
        try:
            missing = model.load_state_dict(self.weights_for(model), strict=False).missing_keys
        except RuntimeError as error:
            raise UbiasError(f"{self.path} does not fit the model: {error}\n{_REMEDY}") from error
        if missing := [name for name in missing if not _is_optional(name)]:
            raise UbiasError(f"{self.path} lacks weights for:{listing(missing, 5)}{_REMEDY}")

    def _choose(self, prefixes: list[str]) -> str:
        """The moving average is what gets deployed, and what timm's and MMEngine's loaders take."""
        swapped = "ema_state_dict.steps" in self._flat  # MMEngine saves the average as state_dict.
        averaged = [prefix for prefix in prefixes if _AVERAGED.match(prefix) and not swapped]
        usual = [prefix for prefix in prefixes if _USUAL.fullmatch(prefix)]
        if len(best := averaged or usual or prefixes) > 1:
            raise UbiasError(
                f"{self.path} holds several sets of weights for this model:"
                f"{listing([prefix.removesuffix('.') for prefix in best], 5)}"
                "Name one, as --checkpoint FILE#ENTRY."
            )
        return best[0]


def _flatten(
    entries: Mapping[Any, Any], prefix: str, depth: int, seen: set[int]
) -> Iterator[tuple[str, Any]]:
    """With dotted names. A pickle can hold a mapping many times over, or inside itself."""
    seen.add(id(entries))
    for name, value in entries.items():
        # torch.compile adds this wherever a part was compiled.
        dotted = f"{prefix}{name}".replace("_orig_mod.", "")
        if not isinstance(value, Mapping):
            yield dotted, value
        elif depth and id(value) not in seen:
            yield from _flatten(value, f"{dotted}.", depth - 1, seen)


def _is_optional(name: str) -> bool:
    return name.endswith("num_batches_tracked")
