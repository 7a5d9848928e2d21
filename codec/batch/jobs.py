"""The work on one file of a batch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto

from codec.batch.growth import Growth
from codec.batch.locations import Stored, UnwritableError
from codec.batch.operations import Operation, Product
from codec.batch.record import Receipt, digest, file_digest
from codec.errors import CodecError
from codec.support.readers import EVERYONE, Readers, common


class Replace(Enum):
    """Which of the files in the output folder may be replaced."""

    NOTHING = auto()
    STALE = auto()
    """Those that a batch wrote, that nobody has changed since, and that are out of date."""
    EVERYTHING = auto()


class Status(Enum):
    WRITTEN = auto()
    KEPT = auto()
    STALE = auto()
    FAILED = auto()
    HOPELESS = auto()
    """It failed, and so would the other files."""


@dataclass(frozen=True)
class Batch:
    """What all the jobs share."""

    operation: Operation
    recipe: str
    """A digest of all that decides an output, besides its source."""
    source: Stored
    output: Stored
    replace: Replace


@dataclass(frozen=True)
class Slot:
    """A name in the output folder, and what was known of it when the batch began."""

    name: str
    occupied: bool
    receipt: Receipt | None


@dataclass(frozen=True)
class Outcome:
    status: Status
    messages: tuple[str, ...] = ()
    entry: tuple[str, Receipt, Readers] | None = None
    """For the record."""
    bytes_in: int = 0
    bytes_out: int = 0
    growth: Growth | None = None


@dataclass(frozen=True)
class Job:
    batch: Batch
    name: str
    slots: Mapping[str, Slot]
    """By the suffix of the product."""
    visitors: Readers = EVERYONE
    """Who may enter the folders that hold the source."""

    @property
    def source(self) -> Stored:
        return self.batch.source / self.name

    def __call__(self) -> Outcome:
        try:
            return self._run()
        except CodecError as error:
            return Outcome(Status.HOPELESS if isinstance(error, UnwritableError) else Status.FAILED, (str(error),))
        except Exception as error:  # whatever one file does, the rest go on
            return Outcome(Status.FAILED, (repr(error),))

    def _run(self) -> Outcome:
        source, operation = self.source, self.batch.operation
        with source.open(operation.reads_partly) as whole:
            file = operation.needed_part(whole)
            # Contents decide, since copying and restoring files changes their times, or fails to.
            origin = Receipt(self.name, file_digest(file), self.batch.recipe, "")
            if self.batch.replace is not Replace.EVERYTHING and self._is_vouched_for(origin):
                return Outcome(Status.KEPT)
            size = file.tell()
            file.seek(0)
            readers = common([self.visitors, source.readers()])
            product = operation.convert(file)
        outcome = self._deliver(product, origin._replace(output=digest(product.data)), readers)
        return replace(outcome, bytes_in=size, bytes_out=len(product.data), growth=product.growth)

    def _is_vouched_for(self, origin: Receipt) -> bool:
        return any(
            slot.receipt and slot.receipt._replace(output="") == origin and slot.receipt.output == self._found(slot)
            for slot in self.slots.values()
        )

    def _found(self, slot: Slot) -> str | None:
        """The digest of what is there now."""
        output = self.batch.output / slot.name
        if not output.exists():
            return None
        with output.open() as file:
            return file_digest(file)

    def _deliver(self, product: Product, receipt: Receipt, readers: Readers) -> Outcome:
        slot = self.slots[product.suffix]
        output, overwrite = self.batch.output / slot.name, self.batch.replace is Replace.EVERYTHING
        written = Outcome(Status.WRITTEN, product.warnings, (slot.name, receipt, readers))
        found = None if overwrite else self._found(slot)
        if found == receipt.output:  # if the name was free, a cluster is repeating the job of a worker that it lost
            return replace(written, status=Status.KEPT) if slot.occupied else written
        if found:
            is_ours = slot.receipt and (slot.receipt.source_name, slot.receipt.output) == (self.name, found)
            earlier = slot.receipt if is_ours else None
            if not earlier and self._is_equivalent(output, product):
                return Outcome(Status.KEPT)  # and not recorded as ours, since it may be an original
            if not (earlier and self.batch.replace is Replace.STALE):
                return Outcome(Status.STALE, (f"{output} is stale{_why_stale(earlier, receipt)}",))
        output.write(product.data, overwrite or bool(found), readers)
        return written

    def _is_equivalent(self, output: Stored, product: Product) -> bool:
        with output.open() as file:
            return self.batch.operation.is_equivalent(file, product)


def prepare(operation: Operation, suffixes: set[str]) -> tuple[set[str] | None, str]:
    """Load what the operation needs in a worker. Gives its `batch_suffixes`, and the digest of its recipe."""
    return operation.batch_suffixes(suffixes), digest(repr(operation.recipe(file_digest)).encode())


def _why_stale(earlier: Receipt | None, wanted: Receipt) -> str:
    if earlier is None:  # it may be someone's original, so no option that would replace it is advised
        return ", or is some other file: this command gives another result; move it away, or name another folder"
    # Other options may need another part of the source, so they are compared first.
    cause = "the target, options or weights have" if earlier.recipe != wanted.recipe else "the source has"
    return f": {cause} changed since it was written; --update replaces it"
