"""The presets in configs/dwn/, and which variant of one suits a dataset."""

import filecmp
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ubias_mm.datasets.pipelines import load_config, packaged_config
from ubias_mm.datasets.survey import Survey
from ubias_mm.engine.cfg_options import check_options, merge_options
from ubias_mm.errors import UbiasError

PRESETS = (
    "default",
    "tiles",
    "paper",
    "paper-small",
    "paper-tiles",
    "noise-patch",
    "overlay",
    "badnets",
    "blended",
)


def preset_config(preset: str, task: str) -> Path:
    """The preset's main file, from which the runner goes on to a variant."""
    preset = "default" if (preset, task) == ("tiles", "seg") else preset
    if not (path := packaged_config(f"dwn/{preset}_{task}.py")).exists():
        other = "classification" if task == "seg" else "segmentation"
        raise UbiasError(f"The preset {preset!r} is for {other} only. Choose another.")
    return path


def override(cfg: Config, options: Mapping[str, Any]) -> None:
    """Apply --cfg-options to a DWN config, and keep them for whichever variant is picked."""
    # A preset's model is checked later, since its settings depend on the variant.
    later = ("model.",) if _preset_of(cfg) else ()
    check_options(cfg, {name: v for name, v in options.items() if not name.startswith(later)})
    merge_options(cfg, options)
    cfg.cfg_options = [list(option) for option in options.items()]


def pick_variant(cfg: Config, survey: Survey) -> Config:
    """For a preset's main file, its variant for this data, with every change made to `cfg`.

    Any other config, a variant's own file included, is taken as it is.
    """
    if not (found := _preset_of(cfg)):
        return cfg
    preset, task = found
    # Fringes cannot hold a picture, and on grey photos they are untried.
    if found == ("default", "cls") and (cfg.auxiliary.sets or (survey.grey and survey.photos)):
        preset = "tiles"
    suffix = "_photos" if survey.photos else "_grey" * survey.grey
    path = packaged_config(f"dwn/{preset}_{task}{suffix}.py")
    variant = load_config(path if path.exists() else preset_config(preset, task))
    options = dict(cfg.get("cfg_options", ()))
    check_options(variant, options)
    # An option that repeats the main file's value is no change to it, but may be to the variant.
    merge_options(variant, options)
    main = load_config(str(cfg.filename))
    merge_options(main, options)
    merge_options(variant, dict(_changes(main.to_dict(), cfg.to_dict())))
    return variant


def _preset_of(cfg: Config) -> tuple[str, str] | None:
    """The preset and the task, if `cfg` was loaded from such a main file or a copy of it."""
    preset, _, task = Path(cfg.filename or "").stem.rpartition("_")
    main = packaged_config(f"dwn/{preset}_{task}.py")
    is_main = preset in PRESETS and main.exists() and filecmp.cmp(main, cfg.filename, shallow=False)
    return (preset, task) if is_main else None


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in new.items():
        if isinstance(value, Mapping) and isinstance(old.get(name), Mapping):
            if old[name].keys() <= value.keys():
                yield from ((f"{name}.{inner}", v) for inner, v in _changes(old[name], value))
            else:
                yield name, {**value, "_delete_": True}
        elif name not in old or old[name] != value:
            yield name, value
