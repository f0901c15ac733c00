"""Reading mm configs, and the datasets and pipelines inside them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ubias_mm.errors import UbiasError, root_cause

EMBED_TRANSFORMS = ("EmbedWatermark", "EmbedSegWatermark")


def load_config(path: str | Path) -> Config:
    """Load a config. This runs its code, so it must come from someone the user trusts."""
    if not Path(path).is_file():
        raise UbiasError(f"{path}: no such config file. Check the path.")
    try:
        return Config.fromfile(str(path))
    except Exception as error:
        # MMEngine reports any failure inside `custom_imports` as a module that it cannot find.
        cause = root_cause(error) if isinstance(error, ImportError) else error
        raise UbiasError(f"{path}: the config does not load ({cause!r}). Correct it.") from error


def packaged_config(name: str) -> Path:
    """A file under configs/, which a wheel holds inside the package and a checkout beside it."""
    package = Path(__file__).parents[1]
    return (package if (package / "configs").is_dir() else package.parent) / "configs" / name


def type_name(part: Mapping[str, Any]) -> str:
    """The registered name of a config entry, without its scope."""
    kind = part.get("type", "")
    return kind.rpartition(".")[2] if isinstance(kind, str) else kind.__name__


def leaf_configs(dataset: Mapping[str, Any]) -> Iterator[Any]:
    """The configs of the datasets inside wrappers such as ConcatDataset and RepeatDataset."""
    if "datasets" in dataset or "dataset" in dataset:
        for inner in dataset.get("datasets") or [dataset["dataset"]]:
            yield from leaf_configs(inner)
    else:
        yield dataset


def leaf_datasets(dataset: Any) -> Iterator[Any]:
    """The same as `leaf_configs`, for a dataset that is already built."""
    if hasattr(dataset, "datasets") or hasattr(dataset, "dataset"):
        for inner in getattr(dataset, "datasets", None) or [dataset.dataset]:
            yield from leaf_datasets(inner)
    else:
        yield dataset


def evaluation_pipeline(cfg: Config, order: tuple[str, ...] = ("test", "val")) -> list[Any]:
    for loop in order:
        if cfg.get(f"{loop}_dataloader"):
            return list(next(leaf_configs(cfg[f"{loop}_dataloader"]["dataset"]))["pipeline"])
    raise UbiasError(
        f"{cfg.filename}: there is no test_dataloader or val_dataloader to say how the model's "
        "input is prepared. Add one."
    )


def _embeds(entry: Any) -> bool:
    if isinstance(entry, Mapping):
        return type_name(entry) in EMBED_TRANSFORMS or any(map(_embeds, entry.values()))
    return isinstance(entry, list | tuple) and any(map(_embeds, entry))


def check_pipeline_is_used(cfg: Config) -> None:
    """A child config's `train_pipeline` does not reach the dataloader that it inherits."""
    loader = cfg.get("train_dataloader")
    if loader and _embeds(cfg.get("train_pipeline")) and not _embeds(loader):
        raise UbiasError(
            f"{cfg.filename}: train_pipeline embeds the marks, but train_dataloader does not use "
            "that pipeline, so nothing would be marked. Insert the transform with "
            "_base_.train_dataloader.dataset.pipeline.insert(...)."
        )
