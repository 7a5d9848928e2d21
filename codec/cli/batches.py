"""Running a batch, and telling the user how it goes."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from codec.batch.growth import Growth, advice
from codec.batch.jobs import Batch, Job, Outcome, Replace, Status, prepare
from codec.batch.locations import Stored, locate
from codec.batch.operations import Encode, Operation
from codec.batch.planning import list_outputs, list_sources, plan_jobs, remove_unfinished, suffix_of
from codec.batch.record import Record
from codec.batch.workers import LocalWorkers, Workers
from codec.cli.terminal import tell
from codec.errors import CodecError
from codec.registry import model_for_suffix
from codec.support.progress import progress_bar
from codec.support.threads import thread_count


@dataclass
class _Tally:
    left_out: Counter[str]
    """The suffixes of the files that the operation does not take."""
    statuses: Counter[Status] = field(default_factory=Counter)
    bytes_in: int = 0
    bytes_out: int = 0
    growths: list[Growth] = field(default_factory=list)

    @property
    def is_clean(self) -> bool:
        return not (self.statuses[Status.FAILED] or self.statuses[Status.STALE])

    def add(self, outcome: Outcome) -> None:
        self.statuses[outcome.status] += 1
        if outcome.status is Status.WRITTEN:
            self.bytes_in += outcome.bytes_in
            self.bytes_out += outcome.bytes_out
            self.growths += [outcome.growth] if outcome.growth else []

    def __str__(self) -> str:
        parts = [f"{self.statuses[Status.WRITTEN]:,} written"]
        if self.statuses[Status.WRITTEN]:
            parts[0] += f" ({self.bytes_in:,} bytes in, {self.bytes_out:,} bytes out)"
        words = {Status.FAILED: "failed", Status.STALE: "stale", Status.KEPT: "already there and up to date"}
        parts += [f"{self.statuses[status]:,} {word}" for status, word in words.items() if self.statuses[status]]
        if self.left_out:
            kinds = ", ".join(suffix or "no suffix" for suffix, _ in self.left_out.most_common(5))
            parts.append(f"{self.left_out.total():,} of other kinds left out ({kinds})")
        return ", ".join(parts)


def convert_folder(operation: Operation, source: Stored, arguments: Namespace) -> int | None:
    """The batch's exit code, or None if the model takes the whole folder as one source."""
    given = locate(arguments.output or "-")
    output = given if isinstance(given, Stored) else None
    names = list_sources(source, output)
    with closing(_start_workers(arguments, len(names) if output else 1)) as workers:
        # A worker is asked, so that this process need not load the model.
        suffixes, recipe = workers.ask(partial(prepare, operation, set(map(suffix_of, names))))
        if suffixes is None:
            return None
        taken = [name for name in names if suffix_of(name) in suffixes]
        tally = _Tally(Counter(suffix for suffix in map(suffix_of, names) if suffix not in suffixes))
        hint = _hint(operation, tally.left_out)
        if output is None or output.exists():
            raise CodecError(f"{source} is a folder, so -o must name a folder too{hint and f'; {hint}'}")
        if not taken:
            raise CodecError(f"{source} holds no file that this command takes{hint and f'; {hint}'}")
        replace = Replace.EVERYTHING if arguments.overwrite else Replace.STALE if arguments.update else Replace.NOTHING
        present = list_outputs(output)
        record = Record(output, present)
        jobs = plan_jobs(Batch(operation, recipe, source, output, replace), taken, present, record.receipts)
        if hint:
            tell(f"codec: {source}: {hint}")
        try:
            _run(workers, jobs, record, tally, sys.stderr.isatty() and not arguments.quiet)
        finally:
            record.save()
    remove_unfinished(output, list_outputs(output) if arguments.scheduler or not tally.is_clean else present)
    if tally.growths and not arguments.quiet:
        tell(f"codec: {source}: {advice(tally.growths)}")
    if not (tally.is_clean and arguments.quiet):
        tell(f"{output}: {tally}")
    return int(not tally.is_clean)


def _start_workers(arguments: Namespace, files: int) -> Workers:
    if not arguments.scheduler:
        return LocalWorkers(max(1, min(arguments.workers or thread_count(), files)))
    from codec.batch.cluster import ClusterWorkers

    workers = ClusterWorkers(arguments.scheduler)
    if not workers.count:
        tell("codec: waiting for a worker to join the cluster")
    return workers


def _hint(operation: Operation, left_out: Counter[str]) -> str:
    """Names the model that the user may have meant."""
    for suffix in left_out if isinstance(operation, Encode) else ():
        if model := model_for_suffix(suffix):
            return f"its {suffix} file suggests --model {model}"
    return ""


def _run(workers: Workers, jobs: Sequence[Job], record: Record, tally: _Tally, progress: bool) -> None:
    with progress_bar("files", len(jobs), progress) as update:
        for done, (job, result) in enumerate(workers.run(jobs), 1):
            outcome = Outcome(Status.FAILED, (str(result),)) if isinstance(result, CodecError) else result
            if outcome.status is Status.HOPELESS:
                raise CodecError(f"{outcome.messages[0]}; once that is put right, the same command goes on from here")
            if outcome.entry:
                record.add(*outcome.entry)
            for message in outcome.messages:
                tell(f"codec: {job.source}: {message}")
            tally.add(outcome)
            update(done, f"{done:,} of {len(jobs):,}")
