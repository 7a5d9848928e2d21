"""Decode seeded mutations of image and material streams, each within 2 GB and 10 s: `python -m fuzz.streams`."""

import argparse
import resource
import signal
import time
import traceback
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from codec.batch.workers import LocalWorkers
from codec.support.threads import thread_count
from fuzz import mutations, samples

MEMORY = 2 * 10**9
SECONDS = 10
SHARES = ("image",) * 5 + ("material",) * 4 + ("cae",)


@dataclass(frozen=True)
class Trial:
    model: str
    seed: int
    stream: bytes

    def __call__(self) -> tuple[str, float, int]:
        """The outcome, its processor seconds, and the process's peak memory."""
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
        signal.setitimer(signal.ITIMER_PROF, SECONDS)  # the signal ends the process, also inside a compiled kernel
        start = time.process_time()
        try:
            outcome = mutations.exercise(self.stream)
        except BaseException:  # a panic in Rust is no Exception
            outcome = traceback.format_exc()
        signal.setitimer(signal.ITIMER_PROF, 0)
        return outcome, time.process_time() - start, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--findings", type=Path, default=Path("out/findings"), help="where failing streams are saved")
    arguments = parser.parse_args()
    for model in samples.MODELS:  # compile the kernels outside the time limit
        for stream in samples.streams(model):
            mutations.exercise(stream)

    def trial(seed: int) -> Trial:
        model = SHARES[seed // 2 % len(SHARES)]
        return Trial(model, seed, mutations.mutant(samples.streams(model), seed))

    counts: Counter[tuple[str, str]] = Counter()
    slowest = largest = 0.0
    with closing(LocalWorkers(thread_count())) as workers:
        for done, result in workers.run(map(trial, range(arguments.first, arguments.first + arguments.count))):
            outcome, seconds, memory = result if isinstance(result, tuple) else (str(result), 0, 0)
            slowest, largest = max(slowest, seconds), max(largest, memory)
            if not outcome.isidentifier():
                arguments.findings.mkdir(parents=True, exist_ok=True)
                (arguments.findings / f"{done.model}-{done.seed}.shc").write_bytes(done.stream)
                print(f"{done.model}, seed {done.seed}: {outcome}", flush=True)
                outcome = "FINDING"
            counts[done.model, outcome] += 1
    for (model, outcome), count in sorted(counts.items()):
        print(f"{model:10}{outcome:20}{count:7,}")
    print(f"slowest {slowest:.2f} s, peak memory {largest / 1e9:.2f} GB")
    return int(any(outcome == "FINDING" for _, outcome in counts))


if __name__ == "__main__":
    raise SystemExit(main())
