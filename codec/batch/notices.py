"""Each `CodecWarning` as a line of text, for whoever knows which file it is about."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from codec.errors import CodecWarning

_listeners: list[tuple[int, Callable[[str], object]]] = []


@contextmanager
def warnings_to(listen: Callable[[str], object]) -> Iterator[None]:
    """Pass the text of every `CodecWarning` to `listen`, where Python would show the first with its source line.

    `warnings.catch_warnings` would mix up the jobs that a cluster's worker runs on several threads.
    """
    warnings.simplefilter("always", CodecWarning)
    if not isinstance(warnings.showwarning, _Router):
        warnings.showwarning = _Router(warnings.showwarning)
    listener = threading.get_ident(), listen
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@dataclass(frozen=True)
class _Router:
    otherwise: Callable[..., None]

    def __call__(self, message: Warning | str, category: type[Warning], *details: Any, **named: Any) -> None:
        listeners = _listeners.copy()
        if listeners and issubclass(category, CodecWarning):
            # A model's helper threads have no listener of their own.
            dict(listeners).get(threading.get_ident(), listeners[-1][1])(str(message))
        else:
            self.otherwise(message, category, *details, **named)
