"""Running a function over many images on every core, with a progress bar."""

import ctypes
import multiprocessing
import os
import platform
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from contextlib import contextmanager
from typing import Any

import cv2
from rich.console import Console
from rich.progress import track

from ubias_mm.errors import UbiasError

_POOL_START_SECONDS = 0.15
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # From glibc's malloc.h.
_MOST_KEPT_BYTES = 2**29
_forked_job: Callable[[range], list[Any]]


def progress[Item](
    items: Iterable[Item], description: str, total: int | None = None
) -> Iterable[Item]:
    """A bar on a terminal; nothing in a log."""
    console = Console(stderr=True)
    hidden = not console.is_terminal
    return track(items, description, total, console=console, transient=True, disable=hidden)


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], description: str
) -> Iterator[Result]:
    """The results in order, with only a few chunks in memory at a time."""
    yield from progress(_results(function, items), description, len(items))


def _cores() -> int:
    """This process's share. torchrun leaves its ranks on the same cores, and Slurm does not."""
    if multiprocessing.current_process().daemon:
        return 1  # A data loader's worker, for one, may not have children.
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def _results[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    def job(chunk: range) -> list[Result]:
        return [function(items[index]) for index in chunk]

    # A pool starts only once the pace shows that it will save more time than it costs.
    workers, done, spent = _cores(), 0, 0.0
    while done < len(items):
        saving = spent / max(done, 1) * (len(items) - done) * (1 - 1 / workers)
        if spent > _POOL_START_SECONDS / 10 and saving > _POOL_START_SECONDS:
            break
        began = time.monotonic()
        result = function(items[done])
        done, spent = done + 1, spent + time.monotonic() - began
        yield result
    if done == len(items):
        return
    size = min(256, -(-len(items) // (workers * 16)))
    pending: deque[Future[list[Result]]] = deque()
    with _pool(job, workers, fork=sys.platform == "linux") as submit:
        for start in range(done, len(items), size):
            pending.append(submit(range(start, min(start + size, len(items)))))
            if len(pending) > 2 * workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()


@contextmanager
def _pool(job: Callable[[range], Any], workers: int, fork: bool) -> Iterator[Callable[..., Future]]:
    """Forked workers inherit the job and the imports. Where forking is unsafe, threads serve."""
    pool: Executor
    if fork:
        context = multiprocessing.get_context("fork")
        pool = ProcessPoolExecutor(workers, context, _remember_job, (job,))
    else:
        pool = ThreadPoolExecutor(workers)
    try:
        yield lambda chunk: pool.submit(_run_forked_job if fork else job, chunk)
    except BrokenExecutor as error:
        raise UbiasError(
            "A worker process was killed, most likely for lack of memory. Free some, or use "
            "fewer cores, as with `taskset -c 0-3`, and run the command again."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _remember_job(job: Callable[[range], list[Any]]) -> None:
    global _forked_job
    _forked_job = job
    # Their threads do not survive a fork. At 1, unlike 0, OpenCV would wait for them for ever.
    cv2.setNumThreads(0)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    _reuse_freed_memory()
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _reuse_freed_memory() -> None:
    """glibc maps each large photo afresh, and touching new pages can cost as much as decoding."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT_BYTES)


def _end_with_parent() -> None:
    """Or the workers of a killed run would wait for ever, and keep its lock."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_forked_job(chunk: range) -> list[Any]:
    return _forked_job(chunk)
