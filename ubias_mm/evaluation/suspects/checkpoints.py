"""Loading a suspect's weights without running anything that the file holds."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from ubias_mm.errors import UbiasError, listing
from ubias_mm.evaluation.suspects.base import file_sha256


def checkpoint_identity(path: str | Path) -> dict[str, str]:
    return {"checkpoint": str(path), "checkpoint SHA-256": file_sha256(path)}


def read_checkpoint(path: str | Path) -> tuple[dict[str, torch.Tensor], Mapping[str, Any]]:
    """The weights, and the whole checkpoint."""
    try:
        if Path(path).suffix == ".safetensors":
            checkpoint: Any = safetensors.torch.load_file(path)
        else:
            with torch.serialization.safe_globals([argparse.Namespace]):  # timm saves its flags.
                checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        weights = checkpoint.get("state_dict", checkpoint.get("model", checkpoint))
        return {name.removeprefix("module."): value for name, value in weights.items()}, checkpoint
    except Exception as error:
        raise UbiasError(
            f"{path}: refused. It is damaged, or holds objects other than weights, which could "
            "run code here. Ask for the model as safetensors or ONNX, or for its answers."
        ) from error


def load_weights(model: torch.nn.Module, weights: Mapping[str, Any], path: str | Path) -> None:
    """A layer left at its random start would give answers that mean nothing."""
    remedy = "Give the model that this checkpoint was trained as."
    try:
        missing = model.load_state_dict(weights, strict=False).missing_keys
    except RuntimeError as error:
        raise UbiasError(f"{path} does not fit the model: {error}\n{remedy}") from error
    if missing := [name for name in missing if not name.endswith("num_batches_tracked")]:
        raise UbiasError(f"{path} lacks weights for:{listing(missing, 5)}{remedy}")
