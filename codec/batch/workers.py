"""Processes that run jobs on this machine."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any, Protocol, TypeVar

from codec.batch import collect_garbage_seldom
from codec.errors import CodecError
from codec.support.threads import THREADS_VARIABLE, thread_count

Task = TypeVar("Task", bound=Callable[[], Any])

_THREAD_VARIABLES = (THREADS_VARIABLE, "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_LAST_TASKS = 4  # for each worker
_PR_SET_PDEATHSIG = 1


class Workers(Protocol):
    def run(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Any]]:
        """Each task with its result, as they finish. A `CodecError` is returned, also for a task whose worker died."""

    def ask(self, question: Callable[[], Any]) -> Any:
        """What a worker answers."""

    def close(self) -> None: ...


def attempt(task: Callable[[], Any]) -> Any:
    try:
        return task()
    except CodecError as error:
        return error


def first_answer(answers: Iterable[tuple[Any, Any]]) -> Any:
    (_, answer), *_ = answers
    if isinstance(answer, CodecError):
        raise answer
    return answer


class LocalWorkers:
    """A pool that outlives a worker's crash, and whose workers do not outlive their parent.

    loky and the standard library's pools do neither. One crash fails every pending task without saying which was at
    fault, and nothing stops a busy worker when its parent is killed. Threads would share a crash, and would take
    turns at the Python that surrounds the kernels.
    """

    def __init__(self, count: int) -> None:
        self._threads = max(1, thread_count() // count)
        self._processes: dict[Connection, Any] = {}
        for _ in range(count):
            self._start()

    def run(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Any]]:
        waiting = deque(tasks)
        sent: dict[Any, deque[Task]] = {connection: deque() for connection in self._processes}

        def feed(connection: Connection) -> None:
            """A second task keeps a worker busy while its result is dealt with. The last few go to whoever is free."""
            while waiting and len(sent[connection]) < (2 if len(waiting) > _LAST_TASKS * len(sent) else 1):
                sent[connection].append(waiting.popleft())
                with suppress(ConnectionError):  # the worker is dead, which reading will show
                    connection.send(sent[connection][-1])

        for idle in sent:
            feed(idle)
        while busy := [connection for connection, queue in sent.items() if queue]:
            connection: Any = wait(busy)[0]
            task = sent[connection].popleft()
            try:
                result = connection.recv()
            except (EOFError, ConnectionError):
                result = CodecError(
                    f"its worker process died ({self._stop(connection)}); it may have run out of memory"
                )
                waiting.extendleft(sent.pop(connection))
                sent[connection := self._start()] = deque()
            feed(connection)
            yield task, result

    def ask(self, question: Callable[[], Any]) -> Any:
        return first_answer(self.run([question] * len(self._processes)))  # so that all load the model side by side

    def close(self) -> None:
        for process in self._processes.values():
            process.kill()
        for connection in list(self._processes):
            self._stop(connection)

    def _start(self) -> Connection:
        context: Any = multiprocessing.get_context("fork" if _can_fork() else "spawn")
        ours, theirs = context.Pipe()
        self._processes[ours] = context.Process(target=_serve, args=(theirs, self._threads))
        self._processes[ours].start()
        theirs.close()
        return ours

    def _stop(self, connection: Connection) -> str:
        process = self._processes.pop(connection)
        connection.close()
        process.join()
        return signal.Signals(-process.exitcode).name if process.exitcode < 0 else f"exit code {process.exitcode}"


def _can_fork() -> bool:
    """A fork saves starting Python again. It is safe until there are threads, which numerical libraries also start."""
    return sys.platform == "linux" and threading.active_count() == 1 and "numpy" not in sys.modules


def _serve(connection: Connection, threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C ends
    _end_with_parent()
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))  # before numpy and torch are imported
    collect_garbage_seldom()
    with suppress(EOFError, ConnectionError):
        while True:
            connection.send(attempt(connection.recv()))
            gc.collect(0)  # a failed job's traceback holds its picture in a cycle


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    if sys.platform == "linux":  # the thread has to wait for any call that holds the interpreter's lock; Linux need not
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
