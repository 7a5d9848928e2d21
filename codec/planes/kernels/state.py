"""What the kernels know of one map, and the room that they work in."""

from typing import NamedTuple

from codec.compiled.arguments import Int16_2D, Int16_3D, Int32_1D, Int32_2D, Int64_1D, Uint8_2D, Uint16_1D

MOST_BITS = 8
UNIT = 64
"""Predictions and errors are in this many parts of a level."""


class Map(NamedTuple):
    """One channel of one tile."""

    truth: Uint8_2D
    """Empty in a decoder."""
    levels: Int16_2D
    """What is known so far, in `UNIT`s."""
    errors: Int16_3D
    """How wrong the predictions of `levels` were, and then the same for earlier channels, the latest first."""
    top: int
    """The highest level."""
    baseline: int
    """In `UNIT`s."""


class Counts(NamedTuple):
    """How often each symbol has come in each context, for maps of one depth."""

    lengths: Int32_2D
    planes: Int32_2D
    scale_contexts: Int64_1D
    """For each expected error, its class."""


class Batch(NamedTuple):
    """An entry, or a row, for each sample that is coded together."""

    places: Int32_1D
    """In the flattened map."""
    means: Int32_1D
    scales: Int32_1D
    """The expected error."""
    anchors: Int32_1D
    """The average of the four nearest neighbours."""
    features: Int16_2D
    """What the mean is predicted from."""
    spreads: Int16_2D
    """What the expected error is predicted from."""
    contexts: Int32_1D
    ranks: Int32_1D
    lengths: Int32_1D
    rows: Int32_1D
    """Of `Counts`, for the symbols at hand."""
    symbols: Int32_1D
    frequencies: Uint16_1D
    targets: Int32_1D
    importance: Int32_1D
