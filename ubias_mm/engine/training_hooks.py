"""Hooks for the training runs that ubias_mm starts itself."""

import uuid
from collections.abc import Iterator
from typing import Any

from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from ubias_mm.parallel import progress


@HOOKS.register_module()
class AmplitudeAnnealHook(Hook):
    """Starts the marks `start` times too strong: at their final amplitude, nothing is learned.

    Args:
        share: The share of the run over which the factor falls to 1.
    """

    def __init__(self, start: float = 5, share: float = 0.6) -> None:
        self.start, self.share = start, share

    def before_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        remaining = max(0, 1 - runner.iter / (self.share * runner.max_iters))
        runner.dwn.boost = self.start**remaining


@HOOKS.register_module()
class ProgressBarHook(Hook):
    """A progress bar, for runs whose log is hidden."""

    def __init__(self, description: str) -> None:
        self.description = description
        self._steps: Iterator[int] = iter(())

    def before_train(self, runner: Any) -> None:
        # One step short, so that the bar closes with the last iteration.
        self._steps = iter(progress(range(runner.iter + 1, runner.max_iters), self.description))

    def after_train_iter(self, *args: Any, **kwargs: Any) -> None:
        next(self._steps, None)


def hide_log(cfg: Any, description: str) -> None:
    """Make a config show a progress bar in place of its log, and keep no checkpoints."""
    cfg.log_level = "ERROR"
    cfg.experiment_name = uuid.uuid4().hex  # Runs of one name and second would share log files.
    cfg.default_hooks = {**cfg.get("default_hooks", {}), "checkpoint": None, "logger": None}
    bar = dict(type="ProgressBarHook", description=description)
    cfg.custom_hooks = [*cfg.get("custom_hooks", []), bar]
