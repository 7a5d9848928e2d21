"""One pool of threads for kernels that release the interpreter's lock."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from codec.errors import CodecError

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS_VARIABLE = "CODEC_THREADS"


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    """Threads that one call uses: every core, unless the environment says otherwise."""
    text = os.environ.get(THREADS_VARIABLE, "").strip()
    try:
        count = 0 if text.lower() in ("", "auto") else int(text)
    except ValueError:
        raise CodecError(f"{THREADS_VARIABLE} must be a whole number or 'auto', not {text!r}") from None
    return count if count > 0 else core_count()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="codec")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a forked child inherits the pool but not its threads


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item], threaded: bool = True) -> list[Result]:
    """`list(map(function, items))` on every core, if `threaded`. The caller works too: a busy pool never blocks it."""
    jobs = list(enumerate(items))[::-1]
    results: list = [None] * len(jobs)
    lock = threading.Lock()

    def work() -> None:
        try:
            while True:
                with lock:
                    if not jobs:
                        return
                    index, item = jobs.pop()
                results[index] = function(item)
        finally:
            with lock:
                jobs.clear()  # after a failure, the other threads stop too

    helpers = [_pool().submit(work) for _ in range(min(thread_count(), len(jobs)) - 1 if threaded else 0)]
    try:
        work()
    finally:
        failures = [helper.exception() for helper in helpers if not helper.cancel()]
    for failure in filter(None, failures):
        raise failure
    return results
