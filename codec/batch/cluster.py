"""Processes that run jobs on a Dask cluster."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from codec.batch.workers import Task, attempt, first_answer
from codec.errors import CodecError
from codec.support.threads import THREADS_VARIABLE

_CONNECT_SECONDS = 10
_TASKS_IN_FLIGHT = 4096  # enough for any cluster, and a million files do not swamp its scheduler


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
        return first_answer(self.run([question]))

    def close(self) -> None:
        self._client.close()


def _attempt_on_cluster(task: Callable[[], Any]) -> Any:
    os.environ.setdefault(THREADS_VARIABLE, "1")  # Dask already runs a task on each core
    return attempt(task)
