"""The encoder's choices: each part's scale, which samples are pinned, and what the lossy model sees in their place."""

import math
from collections import Counter
from itertools import product
from typing import Any

import numpy as np

from codec.pictures.alpha import fill_smoothly
from codec.pictures.ranges import Span, bits_of, distance, ordinary_range, row_bands, sensor_span
from codec_image.exact.scale import Scale
from codec_image.exact.side import Side

_MOST_VALUES = 3  # that the classes of a map tell apart without literals
_TALLIED = 16
_GLIMPSE, _SPECKLE_GLIMPSE = 1 << 10, 1 << 14
_SPECKLED, _FEWEST_SPECKLES = 1 / 512, 8  # of the samples in a glimpse
_SPECKLE_CONTRAST = 1 / 8  # of the range, against each of eight neighbours


def choose_side(samples: np.ndarray, has_alpha: bool) -> Side:
    components = samples.shape[2]
    colour = _colour_scale(samples[..., : components - has_alpha], has_alpha)
    side = Side(components, colour, _alpha_scale(samples[..., -1:]) if has_alpha else None, {})
    for component in range(components):
        scale = side.scale_of(component)
        if not scale.is_full:
            pinned = _commonest_outside(samples[..., component], scale)
            if len(pinned):
                side.pins[component] = pinned[[0, -1]]
    return side


def lossy_picture(samples: np.ndarray, side: Side) -> np.ndarray:
    """The levels that the lossy model codes: smooth wherever a sample is pinned, or is the colour of a clear pixel."""
    parts = [scale.levels(samples[..., part]) for part, scale in side.parts if part.start < side.lossy_components]
    if not side.pins and len(parts) == 1:
        return np.ascontiguousarray(parts[0])
    picture = np.concatenate(parts, axis=2)
    del parts
    clear = samples[..., -1] == 0 if side.alpha else np.zeros((1, 1), bool)
    only_clear = []
    for component, plane in enumerate(np.moveaxis(picture, -1, 0)):
        scale = side.scale_of(component)
        if scale.is_constant:
            continue
        if component in side.pins:
            fill_smoothly([plane], scale.outside(samples[..., component]) | clear)
        else:
            only_clear.append(plane)
    if clear.any():
        fill_smoothly(only_clear, clear)
    return picture


def _colour_scale(colours: np.ndarray, has_alpha: bool) -> Scale:
    dtype = colours.dtype
    if few := _few_values(colours):
        bounds = (_most_frequent_ordinary(few, dtype),) * 2
    else:
        bounds = _ends(dtype) if dtype == np.uint8 else ordinary_range(colours) or (dtype.type(0),) * 2
    inner = _without_speckles(colours, *bounds)
    if dtype not in (np.uint8, np.uint16):
        return Scale(*inner, *inner)
    sensors = sensor_span(bounds[1]) if dtype == np.uint16 and not (has_alpha or few) else None
    return Scale(*(sensors or _ends(dtype)), *inner)


def _without_speckles(values: np.ndarray, low: Any, high: Any) -> Span:
    """Leave out an end of the range if it is sprinkled over the picture, as dead pixels and dropouts are.

    No gap sets such samples apart, but each would cost many bytes and spoil its neighbours. Thin strokes of ink
    are not sprinkled, since they touch at their corners.
    """
    step = _spacing(values, _SPECKLE_GLIMPSE) | 1
    shifts = [slice(0, -2, step), slice(1, -1, step), slice(2, None, step)]
    around = [values[shift] for shift in product(shifts, shifts)]
    centres = around.pop(len(around) // 2)

    def is_sprinkled(end: Any) -> bool:
        places, enough = centres == end, max(_FEWEST_SPECKLES, centres.size * _SPECKLED)
        if np.count_nonzero(places) < enough:
            return False
        gaps = np.min([distance(side[places], end) for side in around], axis=0)
        return bool(np.count_nonzero(gaps > distance(high, low) * _SPECKLE_CONTRAST) >= enough)

    least, greatest = low, high
    if low < high and is_sprinkled(low):
        least = values.min(where=values > low, initial=high)
    if least < high and is_sprinkled(high):
        greatest = values.max(where=values < high, initial=least)
    return least, greatest


def _spacing(values: np.ndarray, pixels: int) -> int:
    """Between the rows, and the columns, of a glimpse at about so many pixels."""
    return max(1, math.isqrt(values.shape[0] * values.shape[1] // pixels))


def _alpha_scale(alpha: np.ndarray) -> Scale:
    """Its ordinary samples are those that lie strictly between clear and opaque."""
    dtype = alpha.dtype
    clear, opaque = _ends(dtype) if dtype in (np.uint8, np.uint16) else (dtype.type(0), _opaque(alpha))
    least, greatest = opaque, clear
    for rows in row_bands(alpha):
        partial = alpha[rows][(alpha[rows] > clear) & (alpha[rows] < opaque)]
        least, greatest = partial.min(initial=least), partial.max(initial=greatest)
    if least > greatest:  # a cut that lacks the pins shows the picture, if there is any to see
        least = greatest = opaque if bits_of(alpha).any() else clear
    return Scale(clear, opaque, least, greatest)


def _ends(dtype: np.dtype) -> Span:
    return dtype.type(0), dtype.type(np.iinfo(dtype).max)


def _opaque(alpha: np.ndarray) -> Any:
    """Where the type does not say, it is 1 or the greatest ordinary value."""
    one, (_, greatest) = alpha.dtype.type(1), ordinary_range(alpha) or (0, 0)
    return max(one, greatest)


def _few_values(values: np.ndarray) -> Counter[int] | None:
    """How many samples have each pattern of bits, if a map can hold them all. Most pictures take one glimpse."""
    spacing = _spacing(values, _GLIMPSE)
    if len(set(bits_of(values)[::spacing, ::spacing].ravel().tolist())) > _MOST_VALUES:
        return None
    counts: Counter[int] = Counter()
    for rows in row_bands(values):
        counts.update(_counted(bits_of(values)[rows]))
        if len(counts) > _MOST_VALUES:
            return None
    return counts


def _most_frequent_ordinary(counts: Counter[int], dtype: np.dtype) -> Any:
    values = _by_frequency(counts, dtype)
    return next((value for value in values if ordinary_range(np.array([value]))), dtype.type(0))


def _commonest_outside(plane: np.ndarray, scale: Scale) -> np.ndarray:
    """At most two values, the commonest first."""
    counts: Counter[int] = Counter()
    for rows in row_bands(plane):
        counts.update(_counted(bits_of(plane[rows])[scale.outside(plane[rows])]))
    return _by_frequency(counts, plane.dtype)[:2]


def _counted(bits: np.ndarray) -> dict[int, int]:
    """Only the commonest patterns, since every NaN may have its own."""
    if bits.itemsize == 1:  # numpy sorts bytes slowly
        counts = np.bincount(bits.reshape(-1))
        values = np.arange(len(counts))
    else:
        values, counts = np.unique_counts(bits)
    return {
        int(values[index]): int(counts[index]) for index in np.argsort(-counts, stable=True)[:_TALLIED] if counts[index]
    }


def _by_frequency(counts: Counter[int], dtype: np.dtype) -> np.ndarray:
    return np.array([bits for bits, _ in counts.most_common()], f"u{dtype.itemsize}").view(dtype)
