"""What the kernels know of one tile, and the tables that they work from.

A latent is a quantised wavelet coefficient. Its magnitude is told one bit plane at a time, from the top. Each plane is
coded in two *stages*: first the latents that have a significant neighbour, then all the others. A stage is a series of
*sweeps*, and each sweep is one batch for the entropy coder.
"""

from typing import Annotated, NamedTuple

import numpy as np

from codec.compiled import inline
from codec.compiled.arguments import (
    Int8_1D,
    Int16_1D,
    Int32_1D,
    Int64_1D,
    Int64_2D,
    Int64_3D,
    Uint8_1D,
    Uint16_1D,
)
from codec.compiled.dense import Layers
from codec.compiled.vector import (
    MASK_WIDTH,
    load,
    log2_fixed,
    to_mask,
)

PLANES = 15
STAGES = 2 * PLANES  # stage 2p + 1 holds the likely latents of plane p, and stage 2p the rest

# Flags in `Tile.flags`. The first three say how a latent still waits for the present plane.
LIKELY, UNLIKELY, REFINE = 1, 2, 4
WAITING = LIKELY | UNLIKELY | REFINE
WOKEN, WOKEN_COUNT = 8, 56  # counts the blocks around a latent that are known to hold a significant one
NEAR = 128  # one of the eight neighbours is significant

GAP = 8  # zeros between the rows of a band, so that contexts need no bounds checks
GAP_ROWS = 4
GUIDE_MARGIN = 4

BAND = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("offset", "stride", "height", "width"),  # its place in the tile's flat arrays
            *("level", "orientation", "component", "role", "group", "network", "phase"),
            *("parent", "child"),  # bands, or -1
            *("guide", "brightness_guide", "guide_stride"),  # its level's low-pass pictures in `Tile.guides`
        )
    ]
)
SWEEP = np.dtype([(name, np.int64) for name in ("flag", "block", "threshold", "phases", "networks")])


class Geometry(NamedTuple):
    """Fixed for all tiles of one size."""

    bands: Annotated[np.ndarray, BAND, 1]
    by_network: Int64_1D
    """The bands, in an order that keeps those of one prior together."""
    sizes: Int64_2D
    """Height and width of each level's quad."""
    taps: Int64_2D
    """For each band, where each run of context bytes lies, relative to a latent, its parent or its child."""
    light_taps: Int64_2D
    """The same for the light prior."""
    neighbours: Int64_3D
    """For each band, (distance, weight) of the latents at its level whose score a significant latent raises."""


class Tile(NamedTuple):
    """Changes as the tile is coded. The first five have an entry for each latent."""

    truth: Int16_1D
    """The latents. Empty in a decoder."""
    known: Int16_1D
    """The latents with only the planes coded so far."""
    context: Int8_1D
    """What the prior reads: see `significant_context` and `zero_context`."""
    scores: Uint8_1D
    """A weighted sum of the magnitudes around, in steps of the band's plane. Sweeps take high scores first."""
    flags: Uint8_1D
    guides: Int16_1D
    """For each level the low-pass picture that the coarser levels give so far."""
    planes: Int64_1D
    """For each band, the plane that it has reached."""
    found: Int64_1D
    """For each band, how many latents are significant."""
    waiting: Int64_1D
    """For each band, roughly how many eighths of its latents still wait for its plane."""
    steps: Int64_3D
    """What a latent of 1 stands for, by role, level and orientation."""


class Rules(NamedTuple):
    """From the weights file."""

    channels: Int64_2D
    """For each channel: its group, and its first and last stage."""
    sweeps: Annotated[np.ndarray, SWEEP, 1]
    likely_sweeps: int
    """So many sweeps make the first stage of a plane, and the others the second."""
    waiting: Int64_1D
    """The value of `Tile.waiting` before each sweep, and after the last."""
    independent: bool
    """Whether a group neither reads a finer one nor has its guides renewed by it, so finer frames can be skipped."""
    child_weight: int
    prior: Layers
    layers_per_network: int
    light: Layers
    layers_per_light_network: int
    """0 where the full prior serves."""
    sigmoid: Int64_1D
    lifting: Int64_1D


class Batch(NamedTuple):
    """One sweep's decisions, band after band."""

    turn: Int64_1D
    """One number: which sweep this is."""
    ends: Int64_1D
    """Where each band's decisions stop."""
    places: Int32_1D
    """Where each latent or block lies in its band: see `unpack_place`."""
    notes: Int32_1D
    """How many latents each block speaks for. Sweeps of latents use it, and `masks`, as spare room."""
    masks: Int64_1D
    symbols: Int32_1D
    frequencies: Uint16_1D
    scratch: Int16_1D
    """For the prior's inputs and activations."""
    gathered: Int8_1D
    """Context bytes."""
    pictures: Int32_1D
    """Room for two levels, while the guides are rebuilt."""


class Run(NamedTuple):
    """Decisions that follow each other in one band, and the row of the prior's inputs at which they are described."""

    band: int
    first: int
    rows: int
    row: int


@inline
def pack_place(y: int, x: int) -> int:
    return y << 16 | x


@inline
def unpack_place(place: int) -> tuple[int, int]:
    return place >> 16, place & 0xFFFF


@inline
def matches(tile: Tile, at: int, flag: int, lowest: int, highest: int) -> int:
    """A mask of the 64 latents from `at`: those that have `flag`, and a score from `lowest` to `highest`."""
    scores = load(tile.scores, at, MASK_WIDTH)
    return to_mask((load(tile.flags, at, MASK_WIDTH) & flag != 0) & (scores >= lowest) & (scores <= highest))


@inline
def alphabet(sweep: np.record) -> int:
    """A latent that may become significant is zero, positive or negative. Any other decision is a bit."""
    return 2 if sweep.flag == REFINE or sweep.block else 3


@inline
def significant_context(known: int, plane: int) -> int:
    """The sign, the log of the middle of what the magnitude may be in quarter octaves, and a low bit of 1."""
    level = min(log2_fixed(2 * abs(known) + (1 << plane), 2) + 5, 63) * 2 + 1
    return level * np.sign(known)


@inline
def zero_context(plane: int) -> int:
    """For a magnitude under 2 ** plane."""
    return (4 * plane + 1) * 2


@inline
def open_planes(flags: int, plane: int) -> int:
    """How many of a latent's lowest planes are unknown."""
    return plane + (flags & WAITING != 0)


@inline
def sixteenths(known: int, unknown_planes: int) -> int:
    """A latent's best value, in sixteenths of a step: a little below the middle, as small values are more common."""
    offset = 7 << unknown_planes
    return 16 * known + (offset if known > 0 else -offset if known < 0 else 0)
