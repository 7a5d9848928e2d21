"""The plan of a batch, and the work on one of its files."""

import errno
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from codec.batch.locations import Stored
from codec.batch.operations import Operation
from codec.errors import CodecError
from codec.support.files import UNFINISHED, is_hidden

_NO_MORE_WRITING = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


@dataclass(frozen=True)
class Outcome:
    message: str = ""
    failed: bool = False
    hopeless: bool = False
    """Whether the other files would fail in the same way."""


@dataclass(frozen=True)
class Job:
    operation: Operation
    source: Stored
    outputs: Mapping[str, Stored]
    """By the suffix of the product."""
    overwrite: bool

    def __call__(self) -> Outcome:
        try:
            product = self.operation.run(self.source)
            output = self.outputs[product.suffix]
            if not _holds(output, product.data):  # a cluster repeats the jobs of a worker that it has lost
                output.write(product.data, self.overwrite)
        except CodecError as error:
            hopeless = getattr(error.__cause__, "errno", None) in _NO_MORE_WRITING
            return Outcome(str(error), failed=True, hopeless=hopeless)
        except Exception as error:  # whatever one file does, the rest go on
            return Outcome(repr(error), failed=True)
        return Outcome(product.warning)


def _holds(location: Stored, data: bytes) -> bool:
    if not location.exists():
        return False
    with location.open() as file:
        return file.read(len(data) + 1) == data


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)
    kept: int = 0
    """Files whose output is there already. Outputs appear whole, so this is all that resuming needs."""
    ignored: Counter[str] = field(default_factory=Counter)
    """The suffixes of the files that the operation does not take."""


def list_sources(source: Stored, output: Stored) -> list[str]:
    """The visible files of `source`, less any that are in an output folder inside it.

    ".." counts as hidden, so an archive's names cannot lead out of the output folder.
    """
    names = sorted(name for name in source.files() if not is_hidden(PurePosixPath(name)))
    outer, inner = PurePosixPath(source.identity()), PurePosixPath(output.identity())
    if outer not in inner.parents:
        return names
    return [name for name in names if inner not in (outer / name).parents]


def plan_batch(
    operation: Operation, source: Stored, names: Sequence[str], suffixes: set[str], output: Stored, overwrite: bool
) -> Plan:
    taken = {name for name in names if PurePosixPath(name).suffix.lower() in suffixes}
    if not taken:
        raise CodecError(f"{source} holds no file that this command takes")
    plan = Plan(ignored=Counter(PurePosixPath(name).suffix.lower() for name in names if name not in taken))
    sources = {(source / name).identity() for name in taken}
    existing = set(output.files()) if output.is_folder() else set()
    claimed: dict[str, str] = {}
    for name in sorted(taken):
        outputs = operation.output_names(name, taken)
        for relative in outputs.values():
            if (output / relative).identity() in sources:
                raise CodecError(f"{output / relative} is a source, and is never replaced; choose another folder")
            if claimed.setdefault(relative, name) != name:
                raise CodecError(f"{claimed[relative]} and {name} would both be written as {relative}; rename one")
        if overwrite or existing.isdisjoint(outputs.values()):
            located = {suffix: output / relative for suffix, relative in outputs.items()}
            plan.jobs.append(Job(operation, source / name, located, overwrite))
        else:
            plan.kept += 1
    return plan


def remove_unfinished(output: Stored) -> None:
    """Clear away what killed processes were writing."""
    for name in output.files() if output.is_folder() else ():
        if PurePosixPath(name).match(UNFINISHED):
            (output / name).remove()
