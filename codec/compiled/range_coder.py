"""The range coder: 32-bit words, a 64-bit state and 24-bit probabilities. docs/format.md defines it.

A kernel takes an array of `Coders`, one for each channel of its run, and passes its batches to `code_symbols`.
`codec.entropy.kernel_coders` makes that array from the coders that `Latents.code_run` is given.
"""

import ctypes
from typing import Annotated, Any

import numpy as np
from numpy import float32, int32, int64, uint8, uint32, uint64

from codec.compiled.arguments import Int32_1D, Uint16_2D
from codec.compiled.functions import helper, inline, kernel
from codec.compiled.vector import Pointer, address_of, at_address, call_address, pointer

ENCODING, DECODING, ECHOING, RELAYING = range(4)
"""An echo takes the symbols and stores nothing. A relay hands each batch to its host."""
MOST_TOTAL = 1 << 16
"""Of a row of frequencies."""

_PRECISION = 24
_WORD_BITS = 32
_SMALLEST_WIDTH = uint64(1 << _WORD_BITS)
_WHOLE_WIDTH = uint64((1 << 64) - 1)


class CoderState(ctypes.Structure):
    _fields_ = (
        ("mode", ctypes.c_int64),
        ("data", ctypes.c_int64),  # the address of an encoder's words, or of a decoder's bytes
        ("size", ctypes.c_int64),  # how many of them there are
        ("position", ctypes.c_int64),
        ("padding", ctypes.c_int64),  # the highest byte that can follow a decoder's: 0, or 255 if its lane was cut
        ("width", ctypes.c_uint64),  # of the interval; 0 before the first symbol
        ("low", ctypes.c_uint64),  # an encoder's lower end; for a decoder, the least that its number can be, and
        ("high", ctypes.c_uint64),  # the most, both counted from that end
        ("stopped", ctypes.c_int64),
        ("host", ctypes.c_int64),  # the address of a function that relays a batch, or gives an encoder more room
        ("owner", ctypes.c_int64),  # what the host knows this coder by
        ("relayed", ctypes.c_int64),  # how many symbols the host coded
    )


CODER = np.dtype(CoderState)
Coders = Annotated[np.ndarray, CODER, 1]


@helper
def code_symbols(coder: Any, frequencies: Pointer, symbols: Pointer, count: int, alphabet: int) -> int:
    """Code `count` int32 symbols: read them when encoding, write them when decoding.

    `frequencies` is (count, alphabet) uint16: positive, each row summing to at most `MOST_TOTAL`. Returns how many were
    coded. If that is fewer, the stream is cut or damaged: keep those symbols, and return from the kernel.
    """
    if coder.stopped:
        return 0
    if coder.mode == ECHOING or count == 0:
        return count
    if coder.mode == RELAYING:
        coder.relayed = 0
        call_address(coder.host, (coder.owner, address_of(frequencies), address_of(symbols), count, alphabet))
        done = coder.relayed
    elif alphabet == 2:  # the usual alphabets get loops of their own, without an inner one
        done = _code(coder, frequencies, symbols, count, 2)
    elif alphabet == 3:
        done = _code(coder, frequencies, symbols, count, 3)
    else:
        done = _code(coder, frequencies, symbols, count, alphabet)
    coder.stopped = done < count
    return done


@kernel
def code_batch(coders: Coders, frequencies: Uint16_2D, symbols: Int32_1D) -> int:
    """For models that are written in plain Python."""
    count, alphabet = frequencies.shape
    return code_symbols(coders[0], pointer(frequencies, 0), pointer(symbols, 0), count, alphabet)


@inline
def _code(coder: Any, frequencies: Pointer, symbols: Pointer, count: int, alphabet: int) -> int:
    if coder.mode == ENCODING:
        return _encode(coder, frequencies, symbols, count, alphabet)
    return _decode(coder, frequencies, symbols, count, alphabet)


@inline
def _scale(row: Pointer, alphabet: int) -> float32:
    total = 0
    for value in range(alphabet):
        total += row[value]
    return float32((1 << _PRECISION) - alphabet) / float32(int32(total))


@inline
def _edge(below: int, value: int, scale: float32) -> uint64:
    """Where a value's share of 2**24 starts, given the frequencies below it. Single precision is part of the format."""
    return uint64(int32(float32(int32(below)) * scale) + value)


@inline
def _all_ones_if(condition: bool) -> uint64:
    """Symbols are random, so choices that follow them are masks and not branches."""
    return uint64(-int64(condition))


@inline
def _encode(coder: Any, frequencies: Pointer, symbols: Pointer, count: int, alphabet: int) -> int:
    low, width = coder.low, coder.width if coder.width else _WHOLE_WIDTH
    for index in range(count):
        row, symbol = pointer(frequencies, index * alphabet), symbols[index]
        below, scale = 0, _scale(row, alphabet)
        for value in range(alphabet - 1):
            below += row[value] * (value < symbol)
        start, end = _edge(below, symbol, scale), _edge(below + row[symbol], symbol + 1, scale)
        end += (uint64(1 << _PRECISION) - end) & _all_ones_if(symbol == alphabet - 1)
        unit = width >> uint64(_PRECISION)
        low, width = low + unit * start, unit * (end - start)
        if low < unit * start:
            _carry(coder)
        if width < _SMALLEST_WIDTH:
            if not _write_word(coder, low >> uint64(_WORD_BITS)):
                return index
            low, width = low << uint64(_WORD_BITS), width << uint64(_WORD_BITS)
    coder.low, coder.width = low, width
    return count


@helper
def _carry(coder: Any) -> None:
    words, at = at_address(coder.data, uint32), coder.position - 1
    words[at] += 1
    while words[at] == 0:
        at -= 1
        words[at] += 1


@inline
def _write_word(coder: Any, word: uint64) -> bool:
    if coder.position == coder.size:
        call_address(coder.host, (coder.owner, 0, 0, 0, 0))
        if coder.position == coder.size:
            return False
    at_address(coder.data, uint32)[coder.position] = word
    coder.position += 1
    return True


@inline
def _decode(coder: Any, frequencies: Pointer, symbols: Pointer, count: int, alphabet: int) -> int:
    """A symbol counts only if both ends of what the number may be fall in its interval."""
    low, high, width = coder.low, coder.high, coder.width
    if not width:
        low, high = _read_word(coder, low, high)
        low, high = _read_word(coder, low, high)
        width = _WHOLE_WIDTH
    for index in range(count):
        row, unit = pointer(frequencies, index * alphabet), width >> uint64(_PRECISION)
        symbol, below, scale = 0, 0, _scale(row, alphabet)
        start, end = uint64(0), unit << uint64(_PRECISION)
        for value in range(1, alphabet):
            below += row[value - 1]
            edge = unit * _edge(below, value, scale)
            passed = low >= edge
            symbol, start, end = (
                symbol + passed,
                max(start, edge & _all_ones_if(passed)),
                min(end, edge | _all_ones_if(passed)),
            )
        if high >= end:
            return index
        symbols[index] = symbol
        low, high, width = low - start, high - start, end - start
        if width < _SMALLEST_WIDTH:
            low, high = _read_word(coder, low, high)
            width <<= uint64(_WORD_BITS)
    coder.low, coder.high, coder.width = low, high, width
    return count


@inline
def _read_word(coder: Any, low: uint64, high: uint64) -> tuple[uint64, uint64]:
    data, position = at_address(coder.data, uint8), coder.position
    for at in range(position, position + _WORD_BITS // 8):
        low = low << uint64(8) | uint64(data[at] if at < coder.size else uint8(0))
        high = high << uint64(8) | uint64(data[at] if at < coder.size else uint8(coder.padding))
    coder.position += _WORD_BITS // 8
    return low, high
