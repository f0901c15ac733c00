import multiprocessing
import os
import platform
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest

from ubias_mm.parallel import parallel_map


def slow_square(number):
    time.sleep(0.02)
    return number**2, os.getpid()


def test_long_jobs_are_shared_and_keep_their_order(monkeypatch):
    monkeypatch.setattr("ubias_mm.parallel._cores", lambda: 2)
    squares, processes = zip(*parallel_map(slow_square, range(40), ""), strict=True)
    assert squares == tuple(number**2 for number in range(40)) and len(set(processes)) > 1


def test_a_forked_caller_does_not_hang_on_opencvs_dead_threads():
    cv2.setNumThreads(2)
    cv2.GaussianBlur(np.zeros((2000, 2000), np.uint8), (7, 7), 0)
    time.sleep(0.2)  # Its threads are asleep by now.
    cv2.setNumThreads(0)  # As MMEngine's runner does.
    process = multiprocessing.get_context("fork").Process(
        target=lambda: list(parallel_map(slow_square, range(40), ""))
    )
    process.start()
    process.join(30)
    process.kill()
    assert process.exitcode == 0


COUNT_NEW_PAGES = """
import resource, statistics, time
import ubias_cli
ubias_cli._enter_package_lightly()
from ubias_mm import parallel

def new_pages(_):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    b"x".ljust(36_000_000)
    time.sleep(0.02)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

parallel._cores = lambda: 2
print(statistics.median(parallel.parallel_map(new_pages, range(30), "")))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Other allocators are left alone")
def test_a_worker_reuses_the_pages_of_one_large_image_for_the_next():
    # In a new process, since what this one has done before decides how glibc allocates.
    assert float(subprocess.check_output([sys.executable, "-c", COUNT_NEW_PAGES])) < 10
