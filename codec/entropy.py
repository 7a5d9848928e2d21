"""The `Coder`s that a model's traversal talks to, and the bridge that lets kernels talk to any of them."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from codec.compiled.range_coder import (
    CODER,
    DECODING,
    ECHOING,
    ENCODING,
    MOST_TOTAL,
    RELAYING,
    CoderState,
    code_batch,
)
from codec.compiled.vector import at_address
from codec.errors import CodecError, DamagedStreamError
from codec.lanes import Lane
from codec.model import Coder

_FIRST_WORDS = 1 << 15  # most lanes fit, and pages that are never written are never mapped
_STATE_BITS = 64


class _KernelCoder:
    """A coder whose state a kernel can work on."""

    def __init__(self, mode: int, **state: int) -> None:
        self.state = CoderState(mode, host=_HOST_ADDRESS, owner=id(self), **state)
        self.failure: BaseException | None = None

    def serve(self, frequencies: int, symbols: int, count: int, alphabet: int) -> None:
        """Do what a kernel cannot do by itself."""

    def check(self) -> None:
        """Raise whatever made a kernel stop, unless that was a cut."""
        if self.failure:
            failure, self.failure = self.failure, None
            raise failure

    def _code(self, table: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        count = code_batch(np.frombuffer(memoryview(self.state), CODER), table, symbols)
        self.check()
        return symbols[:count]


@ctypes.CFUNCTYPE(None, ctypes.py_object, *[ctypes.c_int64] * 4)
def _host(coder: _KernelCoder, *batch: int) -> None:
    try:
        coder.serve(*batch)
    except BaseException as failure:  # it cannot pass through the kernel, so `check` raises it afterwards
        coder.failure = failure


_HOST_ADDRESS = ctypes.cast(_host, ctypes.c_void_p).value


def _table(frequencies: np.ndarray) -> np.ndarray:
    if frequencies.dtype.kind not in "iu" or frequencies.ndim != 2:
        raise CodecError("a model's prior must be a table of integers: floats differ between machines")
    if len(frequencies) and (
        frequencies.shape[1] < 2
        or not 0 < frequencies.min() <= frequencies.max() < MOST_TOTAL
        or np.einsum("ij->i", frequencies, dtype=np.int64, casting="unsafe").max() > MOST_TOTAL
    ):
        raise CodecError(
            f"each row of a prior must be two or more positive frequencies that sum to {MOST_TOTAL:,} at most"
        )
    return np.ascontiguousarray(frequencies, np.uint16)


def _checked_symbols(symbols: np.ndarray, count: int, alphabet: int) -> np.ndarray:
    """Kernels index by symbols, and check no bounds."""
    symbols = np.asarray(symbols)
    if symbols.shape != (count,) or (count and not 0 <= symbols.min() <= symbols.max() < alphabet):
        raise CodecError(
            f"a prior of {count} rows and {alphabet} columns needs {count} symbols from 0 to {alphabet - 1}"
        )
    return np.ascontiguousarray(symbols, np.int32)


class LaneEncoder(_KernelCoder):
    def __init__(self) -> None:
        self._words = np.empty(_FIRST_WORDS, np.uint32)
        super().__init__(ENCODING, data=self._words.ctypes.data, size=len(self._words))

    def code(self, frequencies: np.ndarray, symbols: np.ndarray | None) -> np.ndarray:
        assert symbols is not None, "an encoder needs the symbols"
        table = _table(frequencies)
        return self._code(table, _checked_symbols(symbols, *table.shape))

    def serve(self, *_: int) -> None:
        self._words = np.concatenate([self._words, np.empty_like(self._words)])
        self.state.data, self.state.size = self._words.ctypes.data, len(self._words)

    def check(self) -> None:
        super().check()
        if self.state.stopped:  # Ctrl-C struck as the host was entered, before it could catch that
            raise KeyboardInterrupt

    def finish(self) -> bytes:
        """The fewest bytes that, followed by zeros, fall inside the coder's interval."""
        low, width, count = self.state.low, self.state.width or 1, self.state.position
        gap = next(gap for bits in range(_STATE_BITS, -1, -8) if (gap := -low % (1 << bits)) < width)
        number = (int.from_bytes(self._words[:count].astype(">u4").tobytes()) << _STATE_BITS) + low + gap
        return number.to_bytes(4 * count + _STATE_BITS // 8).rstrip(b"\0")


class _LaneDecoder(_KernelCoder):
    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        address = ctypes.cast(ctypes.c_char_p(lane.data), ctypes.c_void_p).value or 0
        super().__init__(DECODING, data=address, size=len(lane.data), padding=0 if lane.whole else 255)

    def code(self, frequencies: np.ndarray, symbols: np.ndarray | None) -> np.ndarray:
        return self._code(_table(frequencies), np.empty(len(frequencies), np.int32))

    def check(self) -> None:
        if self.state.stopped and self._lane.whole:
            raise DamagedStreamError("the stream is damaged: a channel holds bytes that no encoder wrote")


def lane_decoder(lane: Lane) -> Coder:
    """Of a lane that was cut, it gives the symbols that are the same however the lane goes on."""
    return _LaneDecoder(lane)


def whole_lane_decoder(data: bytes) -> Coder:
    """For what a model has coded into its side information with a `LaneEncoder` of its own."""
    return _LaneDecoder(Lane(data, whole=True))


class Echo(_KernelCoder):
    """Gives an encoder its own symbols back, and stores nothing."""

    def __init__(self) -> None:
        super().__init__(ECHOING)

    def code(self, frequencies: np.ndarray, symbols: np.ndarray | None) -> np.ndarray:
        assert symbols is not None, "only an encoder's latents can be revealed"
        return symbols


class _Relay(_KernelCoder):
    """Stands in a kernel for a coder that is written in Python."""

    def __init__(self, coder: Coder, encoding: bool) -> None:
        super().__init__(RELAYING)
        self._coder, self._encoding, self._cut = coder, encoding, False

    def serve(self, frequencies: int, symbols: int, count: int, alphabet: int) -> None:
        table, room = at_address(frequencies, np.uint16)[: count * alphabet], at_address(symbols, np.int32)[:count]
        coded = self._coder.code(table.reshape(count, alphabet).copy(), room.copy() if self._encoding else None)
        room[: len(coded)] = _checked_symbols(coded, min(len(coded), count), alphabet)
        self.state.relayed, self._cut = len(coded), len(coded) < count

    def check(self) -> None:
        super().check()
        if self.state.stopped and not self._cut:
            raise KeyboardInterrupt


@contextmanager
def kernel_coders(coders: Sequence[Coder], encoding: bool) -> Iterator[np.ndarray]:
    """The `Coders` argument of a kernel. The core's own coders run inside it; any other is called for each batch."""
    inner = [coder if isinstance(coder, _KernelCoder) else _Relay(coder, encoding) for coder in coders]
    states = (CoderState * len(inner))(*(coder.state for coder in inner))
    for coder, state in zip(inner, states, strict=True):
        coder.state = state
    yield np.frombuffer(memoryview(states), CODER)
    for coder in inner:
        coder.check()
