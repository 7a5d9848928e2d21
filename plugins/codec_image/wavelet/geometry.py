"""Where a picture's tiles lie, and where a tile's bands lie in its flat arrays."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, product

import numpy as np

from codec.compiled.vector import MASK_WIDTH
from codec_image.wavelet.kernels.features import PARENT_TAP
from codec_image.wavelet.kernels.light import LIGHT_TAPS
from codec_image.wavelet.kernels.state import BAND, GAP, GAP_ROWS, GUIDE_MARGIN, Geometry
from codec_image.wavelet.weights import LEVELS, Weights

_ALIGNMENT = 1 << LEVELS  # so that a tile's edge falls between coefficients at every level
_TILE_HEIGHT, _TILE_WIDTH = 768, 640


@dataclass(frozen=True)
class Box:
    top: int
    left: int
    height: int
    width: int

    def corner_at(self, level: int) -> tuple[int, int]:
        return self.top >> level, self.left >> level


def tiles(height: int, width: int) -> list[Box]:
    """Tiles are coded apart, on separate cores, but cut from one transform of the whole picture: there are no seams."""
    rows = -(-height // _TILE_HEIGHT)
    # Columns come in pairs, to share out over two cores; left and right tend to be more alike than top and bottom.
    columns = 2 * -(-width // (2 * _TILE_WIDTH)) if min(height, width) >= 2 * _ALIGNMENT else -(-width // _TILE_WIDTH)
    spans = product(_spans(height, rows), _spans(width, columns))
    return [Box(top, left, bottom - top, right - left) for (top, bottom), (left, right) in spans]


def _spans(size: int, count: int) -> list[tuple[int, int]]:
    inner = [(size * index // count + _ALIGNMENT // 2) // _ALIGNMENT * _ALIGNMENT for index in range(1, count)]
    return list(pairwise([0, *inner, size]))


def level_sizes(height: int, width: int) -> list[tuple[int, int]]:
    """Height and width of the low-pass picture at each level, from the picture itself at level 0."""
    return [(-(-height >> level), -(-width >> level)) for level in range(LEVELS + 1)]


def colour_sets(components: int) -> list[range]:
    """Components that are coded and synthesised together: three colours, or one alone."""
    first = range(3 if components >= 3 else 1)
    return [first, *(range(extra, extra + 1) for extra in range(len(first), components))]


def roles_of(components: int) -> list[int]:
    return [role for members in colour_sets(components) for role in range(len(members))]


@dataclass(frozen=True)
class Layout:
    geometry: Geometry
    latent_room: int
    context_room: int
    guide_room: int
    latents: int


@lru_cache(maxsize=64)
def layout(weights: Weights, height: int, width: int, components: int, finest: int = 1) -> Layout:
    """Of the levels down to `finest`, where a group of independent weights may end."""
    sizes = level_sizes(height, width)
    roles = roles_of(components)
    keys = [
        (component, level, orientation)
        for component in range(components)
        for level in range(LEVELS, finest - 1, -1)
        for orientation in range(0 if level == LEVELS else 1, 4)
    ]
    index = {key: position for position, key in enumerate(keys)}
    rows = []
    guides: dict[tuple[int, int], int] = {}
    room = guide_room = 0
    for component, level, orientation in keys:
        (quad_height, quad_width), (full_height, full_width) = sizes[level], sizes[level - 1]
        stride, guide_stride, role = quad_width + GAP, quad_width + 2 * GUIDE_MARGIN, roles[component]
        if orientation == (0 if level == LEVELS else 1):
            guides[component, level] = guide_room + GUIDE_MARGIN * (guide_stride + 1)
            guide_room += (quad_height + 2 * GUIDE_MARGIN) * guide_stride
        rows.append(
            (
                room + GAP_ROWS * stride + GAP,
                stride,
                full_height // 2 if orientation & 2 else quad_height,
                full_width // 2 if orientation & 1 else quad_width,
                *(level, orientation, component, role),
                weights.groups[role, level],
                weights.networks[role, level, orientation],
                (orientation + role) % 4,
                index.get((component, level + 1, orientation), -1),
                index.get((component, level - 1, orientation), -1),
                *(guides[component, level], guides[0, level], guide_stride),
            )
        )
        room += (quad_height + 2 * GAP_ROWS) * stride + GAP
    bands = np.array(rows, BAND)
    # Taps in bands that do not exist read a stretch of zeros after the last band, which is also the largest.
    nowhere = room + GAP_ROWS * stride + GAP
    context_room = nowhere + (quad_height + 2 * GAP_ROWS) * stride + MASK_WIDTH
    geometry = Geometry(
        bands,
        bands["network"].argsort(stable=True),
        np.array(sizes),
        *_relations(weights, bands, index, components, nowhere),
    )
    return Layout(geometry, room + MASK_WIDTH, context_room, guide_room, math.prod(sizes[finest - 1]) * components)


def _relations(
    weights: Weights, bands: np.ndarray, index: dict[tuple[int, int, int], int], components: int, nowhere: int
) -> list[np.ndarray]:
    """Turn the weights' taps and neighbours, which name bands by their relation, into distances in a tile's arrays."""
    related = np.empty((len(bands), 5), np.int64)
    for (component, level, orientation), position in index.items():
        colours = [other for other in range(3) if other != component] if components >= 3 > component else [-1, -1]
        siblings = [other for other in (1, 2, 3) if other != orientation][:2]
        others = [(other, level, orientation) for other in colours] + [(component, level, other) for other in siblings]
        related[position] = [position, *(index.get(key, -1) for key in others)]
    each = np.arange(len(bands))[:, None]

    children = np.where(weights.independent & (bands["group"][bands["child"]] != bands["group"]), -1, bands["child"])

    def taps(table: np.ndarray, parent_tap: int) -> np.ndarray:
        source, down, across = np.moveaxis(table[bands["orientation"]], 2, 0)
        read = related[each, source]
        read[:, parent_tap], read[:, parent_tap + 1 :] = bands["parent"], children[:, None]
        return np.where(read >= 0, bands["offset"][read] + down * bands["stride"][read] + across, nowhere)

    source, down, across, weight = np.moveaxis(weights.neighbours[bands["role"]], 2, 0)
    told = related[each, source]
    distances = bands["offset"][told] - bands["offset"][each] + down * bands["stride"][each] + across
    neighbours = np.stack([distances, weight], 2) * (told >= 0)[..., None]
    tables = taps(weights.taps, PARENT_TAP), taps(weights.light_taps, LIGHT_TAPS - 1), neighbours
    return [np.ascontiguousarray(table) for table in tables]
