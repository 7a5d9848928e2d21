"""The `Coder`s that a model's traversal talks to, on constriction's range coder."""

import numpy as np
from constriction import stream as constriction

from codec.errors import CodecError, DamagedStreamError
from codec.lanes import Lane

_CATEGORICAL = constriction.model.Categorical(lazy=True)
_WORD = np.dtype(">u4")  # big-endian, so that a prefix of the bytes is a prefix of the coded number
_STATE_BYTES = 8


def _table(frequencies: np.ndarray) -> np.ndarray:
    if frequencies.dtype.kind not in "iu" or frequencies.ndim != 2:
        raise CodecError("a model's prior must be a table of integers: floats differ between machines")
    return frequencies.astype(np.float32)  # exact, since the integers are small


class LaneEncoder:
    def __init__(self) -> None:
        self._encoder = constriction.queue.RangeEncoder()

    def code(self, frequencies: np.ndarray, symbols: np.ndarray | None) -> np.ndarray:
        assert symbols is not None, "an encoder needs the symbols"
        symbols = np.asarray(symbols, np.int32)
        self._encoder.encode(symbols, _CATEGORICAL, _table(frequencies))
        return symbols

    def finish(self) -> bytes:
        """The fewest bytes that, followed by zeros, fall inside the coder's interval."""
        if self._encoder.is_empty():
            return b""
        words, (lower, width) = self._encoder.pos()
        # The coder seals with the interval's lower end rounded up to a word; undo that to get the end itself.
        sealed = self._encoder.get_compressed()[: words + 1].astype(_WORD).tobytes()
        start = (int.from_bytes(sealed) << 32) - (-lower) % (1 << 32)
        tail = start & ((1 << 64) - 1)
        gap = next(gap for bits in range(64, -1, -8) if (gap := -tail % (1 << bits)) < width)
        return (start + gap).to_bytes(4 * words + _STATE_BYTES).rstrip(b"\0")


def _range_decoder(data: bytes, padding: bytes) -> constriction.queue.RangeDecoder:
    padded = data + padding * (-len(data) % 4 + 2 * _STATE_BYTES)
    return constriction.queue.RangeDecoder(np.frombuffer(padded, _WORD).astype(np.uint32))


class LaneDecoder:
    def __init__(self, data: bytes) -> None:
        self._decoder = _range_decoder(data, b"\0")

    def code(self, frequencies: np.ndarray, symbols: np.ndarray | None) -> np.ndarray:
        try:
            return self._decoder.decode(_CATEGORICAL, _table(frequencies))
        except AssertionError as error:
            raise DamagedStreamError("the stream is damaged: a channel holds bytes that no encoder wrote") from error


class CutLaneDecoder:
    """Decodes the symbols that the start of a lane settles: those that are the same however the lane goes on."""

    def __init__(self, data: bytes) -> None:
        self._extremes = [_range_decoder(data, b"\0"), _range_decoder(data, b"\xff")]
        self._ended = False

    def code(self, frequencies: np.ndarray, symbols: np.ndarray | None) -> np.ndarray:
        table = _table(frequencies)
        settled = [np.empty(0, np.int32)]
        at, chunk = 0, len(table)
        while at < len(table) and not self._ended:
            trials = [decoder.clone() for decoder in self._extremes]
            try:
                low, high = (trial.decode(_CATEGORICAL, table[at : at + chunk]) for trial in trials)
            except AssertionError:  # the padding led outside every symbol's interval: go up to it in smaller steps
                chunk //= 2
                self._ended = chunk == 0
                continue
            differences = np.flatnonzero(low != high)
            self._ended = len(differences) > 0
            settled.append(low[: differences[0]] if self._ended else low)
            self._extremes = trials
            at += chunk
        return np.concatenate(settled)


def lane_decoder(lane: Lane) -> LaneDecoder | CutLaneDecoder:
    return LaneDecoder(lane.data) if lane.whole else CutLaneDecoder(lane.data)
