"""Makes `os.fork` safe while other threads are inside this package.

A child inherits every lock, but only the thread that forked. If another thread was importing a module or filling a
cache, the child would wait for it for ever, or find its work half done. So a fork first waits for such work to end.
Ordinary coding holds no lock, and delays no fork.
"""

import _imp

# Both take a lock of their own before a fork. Handlers run newest first, so ours must be registered after theirs, or
# it would hold those locks while it waits for a thread that needs them.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from traceback import walk_stack
from types import FrameType

_PATIENCE = 60.0  # seconds, after which a fork goes ahead: the other thread may be waiting for the child
_COURTESY = 1.0  # seconds for which new work stands back for a waiting fork, which may itself be waiting for that work
_PAUSE = 0.002

_delaying: list[int] = []
_waiting: list[int] = []


@contextmanager
def delaying_forks() -> Iterator[None]:
    """Make other threads' forks wait for a short piece of work that takes locks, such as loading a model."""
    thread, deadline = threading.get_ident(), time.monotonic() + _COURTESY
    while _waiting and thread not in _delaying and time.monotonic() < deadline:
        time.sleep(_PAUSE)
    _imp.acquire_lock()
    _delaying.append(thread)
    _imp.release_lock()
    try:
        yield
    finally:
        _delaying.remove(thread)


def _holds_a_lock(innermost: FrameType) -> bool:
    """Whether this package called something that is importing or, as Python 3.11 locks those, in a cached property."""
    is_locking = False
    for frame, _ in walk_stack(innermost):
        if is_locking and str(frame.f_globals.get("__name__")).partition(".")[0] == "codec":
            return True
        code = frame.f_code
        is_locking |= code.co_filename == "<frozen importlib._bootstrap>" or code is cached_property.__get__.__code__
    return False


def _before_fork() -> None:
    """Returns holding the interpreter's import lock, so that no thread can begin such work until the fork is over."""
    forking, deadline = threading.get_ident(), time.monotonic() + _PATIENCE
    _waiting.append(forking)
    while True:
        _imp.acquire_lock()
        others = (item for item in sys._current_frames().items() if item[0] != forking)
        if time.monotonic() > deadline or not any(thread in _delaying or _holds_a_lock(at) for thread, at in others):
            return
        _imp.release_lock()
        time.sleep(_PAUSE)


def _in_parent() -> None:
    _waiting.remove(threading.get_ident())
    _imp.release_lock()


def _in_child() -> None:
    _waiting.clear()
    _delaying[:] = [thread for thread in _delaying if thread == threading.get_ident()]
    _imp.release_lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
