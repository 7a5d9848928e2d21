"""How many bytes the model `image` allocates at most. The tests hold these figures to measured peaks."""

import math

from codec.header import Header
from codec.model import Corners, View
from codec.support.threads import thread_count
from codec_image.ending import latents as ending
from codec_image.ending.kernels.causal import BLOCK, MARGIN
from codec_image.wavelet.geometry import level_sizes
from codec_image.wavelet.weights import Weights
from codec_image.wavelet.windows import held_levels, plans_for, tile_boxes

_PER_SAMPLE = 13  # the latents with their contexts, and one level of the transform
_PER_PIXEL = 14  # the picture on its way in or out, which may pass through floats
_PADDING = 48  # the gaps around the bands of all levels, which outweigh a thin picture itself
_TILE_PIXELS = 768 * 640
_SCRATCH = 12  # for each sample of the tile that a thread is working on
_HELD, _SYNTHESIS, _RESULT = 7, 9, 6  # for each sample of a view's tiles, of its coefficients, and of the view itself
_TABLES = 4 << 20


def peak_memory(shape: tuple[int, ...]) -> int:
    """Encoding and decoding need about the same."""
    height, width, components = shape
    padded = (height + _PADDING) * (width + _PADDING)
    in_progress = min(height * width, thread_count() * _TILE_PIXELS)
    return components * (padded * _PER_SAMPLE + in_progress * _SCRATCH) + height * width * _PER_PIXEL + _TABLES


def view_memory(weights: Weights, shape: tuple[int, ...], view: View, plain: Corners | None = None) -> int:
    """The most bytes that `ImageLatents` take once they are narrowed with these arguments."""
    plans, boxes = plans_for(weights, shape, view, plain), tile_boxes(shape)
    held = sorted(
        math.prod(side + _PADDING for side in level_sizes(boxes[lane].height, boxes[lane].width)[finest - 1])
        for lane, finest in held_levels(plans).items()
    )
    coefficients = 4 * max(math.prod(plan.windows[plan.finest].shape) for plan in plans)
    if not weights.independent and plans[0].networks:
        coefficients += sum(held) // 2  # for the mean over the whole picture
    samples = _HELD * sum(held) + _SCRATCH * sum(held[-thread_count() :]) + _SYNTHESIS * coefficients
    return shape[2] * (samples + _RESULT * math.prod(view.shape)) + _TABLES


def exact_memory(shape: tuple[int, ...], depth: int) -> int:
    """With pins and an ending. The wavelet's latents are let go before the ending begins."""
    samples = math.prod(shape)
    wide = samples * (depth // 4 if depth > 16 else 0)  # the result and the literals; narrower ones are in `_PER_PIXEL`
    return max(peak_memory(shape) + wide, _ending_memory(shape, depth) + _pin_memory(samples, depth))


def exact_view_memory(weights: Weights, header: Header, view: View) -> int:
    height, width, components = header.shape
    reach = BLOCK + MARGIN if view.reduce == 1 else 0
    left, top = max(view.left - reach, 0), max(view.top - reach, 0)
    window = View(left, top, min(view.right + reach, width), min(view.bottom + reach, height))
    lossy = view_memory(weights, header.shape, view, window.box if view.reduce == 1 else None)
    held = sum(
        tile.height * tile.width
        for tile in tile_boxes(header.shape)
        if left - tile.width < tile.left < window.right and top - tile.height < tile.top < window.bottom
    )
    exact = _ending_memory((*(window if view.reduce == 1 else view).shape, components), header.depth)
    return lossy + exact + _pin_memory(held * components, header.depth)


def _ending_memory(shape: tuple[int, ...], depth: int) -> int:
    """With the plain reconstruction that it starts from, its masks, and a copy of its result."""
    return ending.peak_memory(shape, f"u{depth // 8}") + math.prod(shape) * (4 + depth // 8)


def _pin_memory(samples: int, depth: int) -> int:
    """At worst, each sample has a class and a literal."""
    return samples * (1 + depth // 8)
