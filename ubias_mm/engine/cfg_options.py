"""Applying `--cfg-options`. MMEngine takes any name, and ignores one that nothing reads."""

import copy
import difflib
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from mmengine import registry
from mmengine.config import Config
from mmengine.runner import Runner

from ubias_mm.engine.settings import setting_names
from ubias_mm.errors import UbiasError, in_a_line

_ANYWHERE = {"type", "_delete_", "_scope_"}
_RUNNER = {
    *inspect.signature(Runner).parameters,
    *("runner_type", "custom_imports", "model_wrapper_cfg", "find_unused_parameters", "sync_bn"),
    *("compile", "activation_checkpointing", "efficient_conv_bn_eval"),
}
_LOADER = {
    *("dataset", "sampler", "batch_sampler", "batch_size", "collate_fn", "num_workers"),
    *("persistent_workers", "pin_memory", "pin_memory_device", "drop_last", "timeout", "in_order"),
    *("prefetch_factor", "worker_init_fn", "multiprocessing_context", "num_batch_per_epoch"),
}
# The entries that are read as plain dicts. Others are the arguments of the class that they name.
_PLAIN = {
    "randomness": {"seed", "diff_rank_seed", "deterministic"},
    "env_cfg": {"cudnn_benchmark", "mp_cfg", "dist_cfg", "resource_limit"},
    "auto_scale_lr": {"enable", "base_batch_size"},
    **dict.fromkeys(("train_dataloader", "val_dataloader", "test_dataloader"), _LOADER),
}
_DEFAULT_HOOKS = dict(
    runtime_info="RuntimeInfoHook",
    timer="IterTimerHook",
    sampler_seed="DistSamplerSeedHook",
    logger="LoggerHook",
    param_scheduler="ParamSchedulerHook",
    checkpoint="CheckpointHook",
)
_DEFAULT_TYPES = dict(
    train_cfg=("EpochBasedTrainLoop", "IterBasedTrainLoop"),
    val_cfg=("ValLoop",),
    test_cfg=("TestLoop",),
    log_processor=("LogProcessor",),
    optim_wrapper=("OptimWrapper",),
    **{f"default_hooks.{name}": (hook,) for name, hook in _DEFAULT_HOOKS.items()},
)
# What a builder takes out of an entry before it calls the class.
_FOR_THE_BUILDER = {
    "train_cfg": {"by_epoch"},
    "optim_wrapper": {"constructor", "paramwise_cfg"},
    "param_scheduler": {"convert_to_iter_based"},
    "default_hooks": {"priority"},
    "custom_hooks": {"priority"},
}
_REGISTRIES = {
    "model": (registry.MODELS,),
    "preprocessor": (registry.MODELS,),
    "dataloader": (registry.DATASETS, registry.DATA_SAMPLERS, registry.TRANSFORMS),
    "hooks": (registry.HOOKS,),
    "cfg": (registry.LOOPS,),
    "wrapper": (registry.OPTIM_WRAPPERS, registry.OPTIMIZERS),
    "scheduler": (registry.PARAM_SCHEDULERS,),
    "evaluator": (registry.METRICS,),
    "processor": (registry.LOG_PROCESSORS,),
}


def merge_options(cfg: Config, options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        try:
            cfg.merge_from_dict({name: value})
        except (TypeError, KeyError) as error:
            raise UbiasError(
                f"--cfg-options {name}: {cfg.filename} has no such entry to override ({error}). "
                "Correct the name."
            ) from error


def check_options(cfg: Config, options: Mapping[str, Any]) -> None:
    """Refuse a name that is neither in `cfg` nor one that its readers are known to take."""
    merged = copy.deepcopy(cfg)
    merge_options(merged, options)
    for name in _dotted_names(options):
        before: Any = cfg.to_dict()
        after: Any = merged.to_dict()
        parts = name.split(".")
        for depth, part in enumerate(parts):
            present = set(before) if isinstance(before, Mapping) else set()
            if isinstance(after, Mapping) and part not in present | _ANYWHERE:
                known, complete = _names_taken(merged, parts[:depth], after)
                _require_known(cfg, parts, depth, known | present, complete)
            before, after = _child(before, part), _child(after, part)


def _dotted_names(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        yield str(name)
        if isinstance(value, Mapping):
            yield from (f"{name}.{inner}" for inner in _dotted_names(value))


def _child(entry: Any, part: str) -> Any:
    if isinstance(entry, list | tuple) and part.isdigit():
        return entry[int(part)] if int(part) < len(entry) else None
    return entry.get(part) if isinstance(entry, Mapping) else None


def _require_known(
    cfg: Config, parts: list[str], depth: int, known: set[str], complete: bool | None
) -> None:
    """Where other names may be valid too, only a near miss of a known one is a slip."""
    if complete is None or parts[depth] in known:
        return
    close = difflib.get_close_matches(parts[depth], sorted(known), 1, 0.6 if complete else 0.85)
    if close:
        remedy = f"Did you mean {'.'.join([*parts[:depth], *close, *parts[depth + 1 :]])}?"
    elif not complete:
        return
    elif elsewhere := [n for n in _dotted_names(cfg.to_dict()) if n.endswith(f".{parts[-1]}")]:
        remedy = f"Did you mean {elsewhere[0]}?"
    else:
        remedy = f"The names there are {in_a_line(sorted(known), 30)}."
    raise UbiasError(
        f"--cfg-options {'.'.join(parts)}: {cfg.filename} has no such setting. {remedy}"
    )


def _names_taken(
    cfg: Config, place: list[str], entry: Mapping[str, Any]
) -> tuple[set[str], bool | None]:
    """The names that an entry takes, and whether those are all; None if its reader is unknown."""
    is_dwn, name = cfg.get("runner_type") == "DWNRunner", ".".join(place)
    plain = _PLAIN | (setting_names() if is_dwn else {})
    if not place:
        return _RUNNER, is_dwn or "runner_type" not in cfg
    if name in plain:
        return plain[name], True
    if name == "default_hooks":
        return set(_DEFAULT_HOOKS), False
    kinds = [entry["type"]] if "type" in entry else _DEFAULT_TYPES.get(name, ())
    classes = [found for kind in kinds for found in _classes(cfg, place[0], entry, kind)]
    if not classes:
        return set(), None
    taken = [_arguments(found) for found in classes]
    names = _FOR_THE_BUILDER.get(place[0], set()).union(*(names for names, _ in taken))
    return names, all(complete for _, complete in taken)


def _classes(cfg: Config, section: str, entry: Mapping[str, Any], kind: Any) -> Iterator[type]:
    scope = entry.get("_scope_") or cfg.get("default_scope", "mmengine")
    for root in _REGISTRIES.get(section.rpartition("_")[2], ()):
        with root.switch_scope_and_registry(scope) as scoped:
            found = scoped.get(kind) if isinstance(kind, str) else kind
        if inspect.isclass(found):
            yield found


def _arguments(kind: type) -> tuple[set[str], bool]:
    """`**kwargs` usually go to the base class, but may go anywhere."""
    names: set[str] = set()
    complete = True
    for base in kind.__mro__[:-1]:
        if "__init__" in vars(base):
            parameters = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
            names |= {p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
            if all(p.kind is not p.VAR_KEYWORD for p in parameters):
                break
            complete = False
    return names, complete
