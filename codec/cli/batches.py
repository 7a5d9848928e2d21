"""Running a batch, and telling the user how it goes."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing

from codec.batch.jobs import Job, Outcome, Plan, list_sources, plan_batch, remove_unfinished
from codec.batch.locations import Stored, locate
from codec.batch.operations import Operation
from codec.batch.workers import ClusterWorkers, LocalWorkers, Workers
from codec.cli.terminal import tell
from codec.errors import CodecError
from codec.support.progress import progress_bar
from codec.support.threads import thread_count


def convert_folder(operation: Operation, source: Stored, arguments: Namespace) -> int | None:
    """The batch's exit code, or None if the model takes the whole folder as one source."""
    output = locate(arguments.output or "-")
    names = list_sources(source, output) if isinstance(output, Stored) else []
    count = max(1, min(arguments.workers or thread_count(), len(names)))
    workers = ClusterWorkers(arguments.scheduler) if arguments.scheduler else LocalWorkers(count)
    with closing(workers):
        if isinstance(workers, ClusterWorkers) and not workers.count:
            tell("codec: waiting for a worker to join the cluster")
        suffixes = workers.ask(operation.batch_suffixes)  # so this process need not load the model
        if suffixes is None:
            return None
        if not isinstance(output, Stored) or output.exists():
            raise CodecError(f"{source} is a folder, so -o must name a folder too")
        plan = plan_batch(operation, source, names, suffixes, output, arguments.overwrite)
        failures = _run(workers, plan.jobs, sys.stderr.isatty() and not arguments.quiet)
    remove_unfinished(output)
    if failures or not arguments.quiet:
        tell(f"{output}: {_summary(plan, failures)}")
    return int(failures > 0)


def _run(workers: Workers, jobs: Sequence[Job], progress: bool) -> int:
    failures = 0
    with progress_bar("files", len(jobs), progress) as update:
        for done, (job, result) in enumerate(workers.run(jobs), 1):
            outcome = Outcome(str(result), failed=True) if isinstance(result, CodecError) else result
            if outcome.hopeless:
                raise CodecError(f"{outcome.message}; the same command will go on from here")
            if outcome.message:
                tell(f"codec: {job.source}: {outcome.message}")
            failures += outcome.failed
            update(done, f"{done:,} of {len(jobs):,}")
    return failures


def _summary(plan: Plan, failures: int) -> str:
    parts = [f"{len(plan.jobs) - failures:,} written"]
    if failures:
        parts.append(f"{failures:,} failed")
    if plan.kept:
        parts.append(f"{plan.kept:,} already there and kept (--overwrite replaces them)")
    if plan.ignored:
        kinds = ", ".join(suffix or "no suffix" for suffix, _ in plan.ignored.most_common(5))
        parts.append(f"{plan.ignored.total():,} of other kinds left out ({kinds})")
    return ", ".join(parts)
