"""What a batch has written, and from what.

The record only saves work. An output that it does not vouch for is made again in memory and compared, so a record
that is lost, damaged or behind never lets a wrong output pass.
"""

import hashlib
import json
import time
from contextlib import suppress
from typing import IO, NamedTuple

from codec.batch.locations import Stored
from codec.errors import CodecError
from codec.support.readers import EVERYONE, Readers, common

RECORD = ".codec-batch.json"

_DIGITS = 32
_PIECE = 1 << 20
_LEAST_SECONDS_BETWEEN_SAVES = 2
_WORK_PER_SAVE = 50  # so that saving takes a fiftieth of the time at most, however large the record grows


class Receipt(NamedTuple):
    """How one output came about. It holds no time and no absolute path, so folders can be copied and moved."""

    source_name: str
    source: str
    recipe: str
    output: str
    """This and the two before it are digests."""


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_DIGITS]


def file_digest(file: IO[bytes]) -> str:
    state = hashlib.sha256()
    while piece := file.read(_PIECE):
        state.update(piece)
    return state.hexdigest()[:_DIGITS]


class Record:
    """The receipts of an output folder, by the outputs' names."""

    def __init__(self, folder: Stored, present: set[str]) -> None:
        """`present` names the folder's files."""
        self._file = folder / RECORD
        self.receipts: dict[str, Receipt] = {}
        if RECORD in present:
            with suppress(CodecError, ValueError, TypeError, AttributeError, RecursionError), self._file.open() as file:
                entries = json.load(file).items()
                self.receipts = {name: Receipt(*map(str, entry)) for name, entry in entries if name in present}
        self._readers = EVERYONE
        self._changed = False
        self._due = time.monotonic() + _LEAST_SECONDS_BETWEEN_SAVES

    def add(self, name: str, receipt: Receipt, readers: Readers) -> None:
        """`readers` are the source's. The record tells of its contents, so it is as private as the source is."""
        self._readers = common([self._readers, readers])
        self._changed |= self.receipts.get(name) != receipt
        self.receipts[name] = receipt
        if time.monotonic() > self._due:
            self.save()

    def save(self) -> None:
        start = time.monotonic()
        if self._changed:
            with suppress(CodecError):  # the outputs are what matters, and their own failures are reported
                self._file.write(json.dumps(self.receipts, sort_keys=True).encode(), True, self._readers)
                self._changed = False
        self._due = start + max(_LEAST_SECONDS_BETWEEN_SAVES, _WORK_PER_SAVE * (time.monotonic() - start))
