"""Running kernels that release the GIL on every core, and sharing those cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor


def cores() -> int:
    """Those that this process may use, or fewer if `OMP_NUM_THREADS` says so, as for torch."""
    present = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(min(present or 1, int(asked) if asked.isdecimal() else 2**16), 1)


def wait_politely() -> None:
    """Have torch's idle threads soon sleep. It takes effect only before torch is imported.

    By default they spin for milliseconds, and beside a busy program they do so on the core that
    the thread they wait for needs.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Results in order."""
    items = list(items)
    if (threads := min(cores(), len(items))) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))
