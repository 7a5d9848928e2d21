"""Processes that run jobs: on this machine, or on a Dask cluster."""

import gc
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from multiprocessing.connection import Connection, wait
from typing import Any, Protocol, TypeVar

from codec.batch import collect_garbage_seldom
from codec.errors import CodecError
from codec.support.threads import THREADS_VARIABLE, thread_count

Task = TypeVar("Task", bound=Callable[[], Any])

_THREAD_VARIABLES = (THREADS_VARIABLE, "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_CONNECT_SECONDS = 10
_TASKS_IN_FLIGHT = 4096  # enough for any cluster, and a million files do not swamp its scheduler


class Workers(Protocol):
    def run(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Any]]:
        """Each task with its result, as they finish. A `CodecError` is returned, also for a task whose worker died."""

    def ask(self, question: Callable[[], Any]) -> Any:
        """What a worker answers."""

    def close(self) -> None: ...


def _attempt(task: Callable[[], Any]) -> Any:
    try:
        return task()
    except CodecError as error:
        return error


def _first_answer(answers: Iterable[tuple[Any, Any]]) -> Any:
    (_, answer), *_ = answers
    if isinstance(answer, CodecError):
        raise answer
    return answer


class LocalWorkers:
    """Unlike the standard library's pools, these outlive a worker's crash and do not outlive their parent."""

    def __init__(self, count: int) -> None:
        self._threads = max(1, thread_count() // count)
        self._processes: dict[Connection, Any] = {}
        for _ in range(count):
            self._start()

    def run(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Any]]:
        waiting = iter(tasks)
        busy: dict[Any, Task] = {}

        def assign(connection: Connection) -> None:
            for task in islice(waiting, 1):
                busy[connection] = task
                with suppress(ConnectionError):  # the worker is dead, which reading will show
                    connection.send(task)

        for idle in self._processes:
            assign(idle)
        while busy:
            connection: Any = wait(list(busy))[0]
            task = busy.pop(connection)
            try:
                result = connection.recv()
            except (EOFError, ConnectionError):
                result = CodecError(
                    f"its worker process died ({self._stop(connection)}); it may have run out of memory"
                )
                connection = self._start()
            assign(connection)
            yield task, result

    def ask(self, question: Callable[[], Any]) -> Any:
        return _first_answer(self.run([question] * len(self._processes)))  # so that all load the model side by side

    def close(self) -> None:
        for process in self._processes.values():
            process.kill()
        for connection in list(self._processes):
            self._stop(connection)

    def _start(self) -> Connection:
        context = multiprocessing.get_context("spawn")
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


def _serve(connection: Connection, threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C ends
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))  # before numpy and torch are imported
    collect_garbage_seldom()
    with suppress(EOFError, ConnectionError):
        while True:
            connection.send(_attempt(connection.recv()))
            gc.collect(0)  # a failed job's traceback holds its picture in a cycle


class ClusterWorkers:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise CodecError("--scheduler needs Dask: install this package with its extra, [cluster]") from error
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise CodecError(f"cannot reach a Dask scheduler at {address}: {error}") from error

    @property
    def count(self) -> int:
        return len(self._client.nthreads())

    def run(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Any]]:
        from distributed import KilledWorker, as_completed

        waiting = iter(tasks)
        submitted: dict[Any, Task] = {}
        finishing = as_completed(loop=self._client.loop)

        def submit(count: int) -> None:
            for task in islice(waiting, count):
                future = self._client.submit(_attempt_on_cluster, task, pure=False)
                submitted[future] = task
                finishing.add(future)

        submit(_TASKS_IN_FLIGHT)
        for future in finishing:
            try:
                result = future.result()
            except KilledWorker:
                result = CodecError("every worker that tried it died; they may have run out of memory")
            except Exception as error:
                raise CodecError(f"the cluster failed: {error!r}") from error
            submit(1)
            yield submitted.pop(future), result

    def ask(self, question: Callable[[], Any]) -> Any:
        return _first_answer(self.run([question]))

    def close(self) -> None:
        self._client.close()


def _attempt_on_cluster(task: Callable[[], Any]) -> Any:
    os.environ.setdefault(THREADS_VARIABLE, "1")  # Dask already runs a task on each core
    return _attempt(task)
