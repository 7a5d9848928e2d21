"""Which files a batch takes, and what it calls their outputs."""

import posixpath
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import PurePosixPath

from codec.batch.jobs import Batch, Job, Slot
from codec.batch.locations import Stored
from codec.batch.record import Receipt
from codec.errors import CodecError
from codec.support.files import UNFINISHED
from codec.support.readers import EVERYONE, Readers, common


def suffix_of(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def list_sources(source: Stored, output: Stored | None) -> list[str]:
    """The visible files of `source`, less any that are in an output folder inside it."""
    names = source.visible_files()
    if output is None or PurePosixPath(source.identity()) not in PurePosixPath(output.identity()).parents:
        return names
    inner = PurePosixPath(output.identity()).relative_to(source.identity())
    return [name for name in names if inner not in PurePosixPath(name).parents]


def list_outputs(output: Stored) -> set[str]:
    return set(output.files()) if output.is_folder() else set()


def plan_jobs(
    batch: Batch, names: Sequence[str], present: Collection[str], receipts: Mapping[str, Receipt]
) -> list[Job]:
    """A job for each source in `names`. `present` names the files in the output folder."""
    outputs = _name_outputs(batch, names, receipts)
    if batch.output.is_folder():
        _protect_sources(batch, names, (output for by_suffix in outputs.values() for output in by_suffix.values()))
    visitors = _visitors(batch)
    jobs = []
    for name in names:
        slots = {suffix: Slot(slot, slot in present, receipts.get(slot)) for suffix, slot in outputs[name].items()}
        jobs.append(Job(batch, name, slots, visitors(posixpath.dirname(name))))
    return jobs


def _name_outputs(batch: Batch, names: Sequence[str], receipts: Mapping[str, Receipt]) -> dict[str, dict[str, str]]:
    """For each source and suffix, a name that no other source has. A source keeps the name that it was once given."""
    earlier = {output: receipt.source_name for output, receipt in receipts.items()}
    claimed: dict[str, str] = {}
    outputs: dict[str, dict[str, str]] = {name: {} for name in names}
    for name in sorted(names, key=len):  # a.shc chooses before a.png.shc
        for suffix, choices in batch.operation.output_names(name).items():
            choices = [posixpath.normpath(choice) for choice in choices]  # an object's name may hold "//"
            free = [choice for choice in choices if choice not in claimed]
            if not free:
                raise CodecError(f"{claimed[choices[0]]} and {name} would both be written as {choices[0]}; rename one")
            own = [choice for choice in free if earlier.get(choice) == name]
            unused = [choice for choice in free if choice not in earlier]
            outputs[name][suffix] = chosen = (own or unused or free)[0]
            claimed[chosen] = name
    return outputs


def _protect_sources(batch: Batch, names: Iterable[str], outputs: Iterable[str]) -> None:
    sources = {(batch.source / name).identity() for name in names}
    for output in (batch.output / name for name in outputs):
        if output.identity() in sources:
            raise CodecError(f"{output} is a source, and is never replaced; choose another folder")


def _visitors(batch: Batch) -> Callable[[str], Readers]:
    """Who can get into a folder of the source's tree. One that also holds the outputs guards them by itself."""
    output = PurePosixPath(batch.output.identity())

    @cache
    def visitors(relative: str) -> Readers:
        folder = batch.source / relative
        if output.is_relative_to(folder.identity()):
            return EVERYONE
        return common([folder.visitors(), visitors(posixpath.dirname(relative)) if relative else EVERYONE])

    return visitors


def remove_unfinished(output: Stored, names: Iterable[str]) -> None:
    """Clear away what killed processes were writing."""
    for name in names:
        if fnmatchcase(posixpath.basename(name), UNFINISHED):
            (output / name).remove()
