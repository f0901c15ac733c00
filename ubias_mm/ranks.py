"""Sharing a pass over many images among the processes of torchrun, Slurm or MPI."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from ubias_mm.errors import UbiasError, listing
from ubias_mm.parallel import parallel_map

# Inside someone else's distributed job, the other ranks may never make the same call.
_together = ContextVar("together", default=False)


@contextmanager
def launched_by(launcher: str, devices: bool = False, **dist_cfg: Any) -> Iterator[None]:
    """Within the block, the launcher's ranks must all make the same calls to this module.

    Args:
        devices: Give each rank a GPU, if there are any. Only training has a use for one.
    """
    group: AbstractContextManager[None] = nullcontext()
    if launcher != "none":  # One process does without torch, which takes seconds to import.
        from ubias_mm.compat import process_group

        group = process_group(launcher, devices, **dist_cfg)
    with group:
        token = _together.set(launcher != "none")
        try:
            yield
        finally:
            _together.reset(token)


def on_first_rank[Result](action: Callable[[], Result]) -> Result:
    """Every rank gets the result, or the error."""
    return _gather(lambda rank, _: action() if rank == 0 else None)[0]


def in_shares[Item, Result](
    work: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item]
) -> list[Result]:
    """Every rank works on a share, and gets all the results in order, or the first error."""
    shares = _gather(lambda rank, ranks: work(items[rank::ranks]))
    results: list[Any] = [None] * len(items)
    for rank, share in enumerate(shares):
        results[rank :: len(shares)] = share
    return results


def shared_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], description: str
) -> list[Result]:
    """`parallel_map` over every rank's cores."""
    return in_shares(lambda share: list(parallel_map(function, share, description)), items)


def check_all[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], description: str, remedy: str
) -> list[Result]:
    """Like `shared_map`, but raises one error that lists the bad items."""

    def attempt(item: Item) -> Result | UbiasError:
        try:
            return function(item)
        except UbiasError as error:
            return UbiasError(str(error))  # Without the traceback, which holds the file's bytes.

    outcomes = shared_map(attempt, items, description)
    if bad := [outcome for outcome in outcomes if isinstance(outcome, UbiasError)]:
        raise UbiasError(
            f"{len(bad):,} of {len(items):,} files cannot be used:{listing(bad)}{remedy}"
        )
    return [outcome for outcome in outcomes if not isinstance(outcome, UbiasError)]


def _gather(work: Callable[[int, int], Any]) -> list[Any]:
    if not _together.get():
        return [work(0, 1)]
    from mmengine.dist import all_gather_object, get_dist_info

    try:
        outcome = work(*get_dist_info())
    except (UbiasError, OSError) as error:
        outcome = error
    outcomes = all_gather_object(outcome)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
    return outcomes
