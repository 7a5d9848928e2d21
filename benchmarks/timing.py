"""A stopwatch. It imports nothing of this project, so a peer's environment can use it too."""

import time
from collections.abc import Callable, Mapping, Sequence
from statistics import median


def seconds(
    function: Callable[[], object], budget: float = 0, runs: int = 2, clock: Callable[[], float] = time.perf_counter
) -> float:
    """The shortest of at least `runs` runs, and of as many more as fit in `budget` seconds."""
    times: list[float] = []
    while len(times) < runs or sum(times) < budget:
        start = clock()
        function()
        times.append(clock() - start)
    return min(times)


def cpu_seconds(function: Callable[[], object], runs: int = 2) -> float:
    return seconds(function, runs=runs, clock=time.process_time)


def medians(rows: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {key: float(median(row[key] for row in rows)) for key in rows[0]}
