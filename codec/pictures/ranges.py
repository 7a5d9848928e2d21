"""Which values set a picture's scale, and the stretching of those over the 16 bits that a lossy model works in."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

Span = tuple[Any, Any]
"""The least and the greatest of some values."""

TOP = 65535
LARGEST_ORDINARY = 2.0**1000  # beyond this, the distance between two floats could overflow

_FEW_VALUES, _RARE = 16, 64  # outliers are so many distinct values on a side, or one sample in so many
_GAP, _GAP_IN_SPACINGS = 1 / 8, 4  # an eighth more range would cost the other samples 1 dB
_ENOUGH_VALUES = 33  # to tell a gap from the ordinary spacing
_FEW_ABOVE_THE_BITS = 4
_SENSOR_BITS = range(8, 15)
_CHUNK = 1 << 18


def row_bands(values: np.ndarray) -> Iterator[slice]:
    """A few rows at a time, so that a large picture needs no float copy."""
    step = -(-_CHUNK // values[0].size)
    return (slice(top, top + step) for top in range(0, len(values), step))


def bits_of(values: np.ndarray) -> np.ndarray:
    """The same memory as unsigned integers, which tell all NaNs apart, and both zeros."""
    return values.view(f"u{values.itemsize}")


def distance(first: Any, second: Any) -> np.ndarray:
    """How far apart values of one type are, as 64-bit floats. Integers are subtracted before they are rounded."""
    first, second = np.asarray(first), np.asarray(second)
    with np.errstate(over="ignore", invalid="ignore"):
        if first.dtype.kind == "f":
            return np.abs(first.astype(np.float64) - second)
        larger, smaller = (bits_of(np.asarray(end(first, second))) for end in (np.maximum, np.minimum))
        return np.asarray(larger - smaller, np.float64)


def ordinary_range(values: np.ndarray) -> Span | None:
    """The range of the samples that are neither NaN, nor infinite, nor outliers. None if there are no such samples.

    An outlier lies beyond an empty gap of an eighth of that range, among few distinct values or few samples.
    """
    ordered = np.sort(values, axis=None)
    if values.dtype.kind == "f":
        largest = values.dtype.type(min(float(np.finfo(values.dtype).max), LARGEST_ORDINARY))
        ordered = _within(ordered, -largest, largest)
    if not len(ordered):
        return None
    count = len(_lowest(ordered, 3 * _FEW_VALUES))
    if count <= 3:
        return ordered[0], ordered[-1]
    low, high = _grown(ordered, *_core(ordered, count // 3))
    if values.dtype == np.uint16 and count == 3 * _FEW_VALUES and int(high).bit_length() - 1 in _SENSOR_BITS:
        # A sensor's scale goes by whole bits, so a hot pixel just above them would cost 6 dB or more.
        top_bit = np.uint16(1 << int(high).bit_length() - 1)
        if len(_lowest(_within(ordered, top_bit, high), _FEW_ABOVE_THE_BITS + 1)) <= _FEW_ABOVE_THE_BITS:
            high = max(low, ordered[max(0, int(ordered.searchsorted(top_bit)) - 1)])
    return low, high


def sensor_span(greatest: int) -> Span | None:
    """The bits that 16-bit samples use, if those are a sensor's 14 or fewer."""
    bits = max(int(greatest).bit_length(), _SENSOR_BITS.start)
    return (np.uint16(0), np.uint16((1 << bits) - 1)) if bits in _SENSOR_BITS else None


def stretch(values: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """Spread the values from `low` to `high` over all 16 bits, or coding errors would be large beside them."""
    stretched = np.empty(values.shape, np.uint16)
    gain = TOP / (float(distance(high, low)) or 1)
    for rows in row_bands(values):
        with np.errstate(invalid="ignore"):  # NaN becomes `low`
            inside = np.where(values[rows] > low, np.minimum(values[rows], high), low)
        stretched[rows] = np.rint(distance(inside, low) * (gain if gain < np.inf else 0))
    return stretched


def _within(ordered: np.ndarray, low: Any, high: Any) -> np.ndarray:
    return ordered[ordered.searchsorted(low) : ordered.searchsorted(high, "right")]


def _distinct(ordered: np.ndarray, rising: bool) -> Iterator[Any]:
    """The values from one end, at a cost that does not depend on how many samples hold each."""
    while len(ordered):
        yield (value := ordered[0 if rising else -1])
        ordered = ordered[ordered.searchsorted(value, "right") :] if rising else ordered[: ordered.searchsorted(value)]


def _lowest(ordered: np.ndarray, count: int) -> list[Any]:
    return list(islice(_distinct(ordered, rising=True), count))


def _core(ordered: np.ndarray, few: int) -> Span:
    """What is left without all that might be outliers."""
    low, high = (next(islice(_distinct(ordered, rising), few, None)) for rising in (True, False))
    rare = len(ordered) // _RARE
    inner = max(low, ordered[rare]), min(high, ordered[-1 - rare])
    return inner if len(_lowest(_within(ordered, *inner), _ENOUGH_VALUES)) == _ENOUGH_VALUES else (low, high)


def _grown(ordered: np.ndarray, low: Any, high: Any) -> Span:
    """Widen a range on both sides until it meets a gap."""
    spacings = len(_lowest(_within(ordered, low, high), _ENOUGH_VALUES)) - 1
    share = max(_GAP, _GAP_IN_SPACINGS / spacings)
    while True:
        reach, before = share * float(distance(high, low)), (low, high)
        low = _last_before_a_gap(_within(ordered, ordered[0], low)[::-1], reach)
        high = _last_before_a_gap(_within(ordered, high, ordered[-1]), reach)
        if (low, high) == before:
            return low, high


def _last_before_a_gap(outwards: np.ndarray, reach: float) -> Any:
    steps = np.flatnonzero(outwards[1:] != outwards[:-1])
    gaps = steps[distance(outwards[steps], outwards[steps + 1]) > reach]
    return outwards[gaps[0] if len(gaps) else -1]
