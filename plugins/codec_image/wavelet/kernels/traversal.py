"""The traversal of a run of channels through one tile. Encoder and decoder share it."""

from typing import Any

from codec.compiled import helper, kernel
from codec.compiled.arguments import Int64_1D
from codec.compiled.range_coder import Coders, code_symbols
from codec.compiled.vector import pointer
from codec_image.wavelet.kernels.guides import refresh_guides
from codec_image.wavelet.kernels.prior import predict
from codec_image.wavelet.kernels.state import PLANES, Batch, Geometry, Rules, Tile, alphabet
from codec_image.wavelet.kernels.sweeps import absorb, open_plane, select

SYMBOLS_ONLY, WITH_GUIDES, WITH_PRIOR = range(3)
"""How much a traversal works out. Coding needs the prior, which needs the guides; revealing needs neither."""


@kernel
def traverse(
    geometry: Geometry, tile: Tile, rules: Rules, batch: Batch, channels: Int64_1D, coders: Coders, detail: int
) -> None:
    """Pass each of the channels through its coder, as far as the stream goes."""
    for index, channel in enumerate(channels):
        group, first, last = rules.channels[channel, 0], rules.channels[channel, 1], rules.channels[channel, 2]
        highest, finest = 0, PLANES
        for number, band in enumerate(geometry.bands):
            if band.group == group:
                highest, finest = max(highest, tile.planes[number]), min(finest, band.level)
        for stage in range(min(first, 2 * highest), last - 1, -1):
            if stage % 2:
                open_plane(geometry, tile, group, stage // 2)
                if detail >= WITH_GUIDES:
                    refresh_guides(geometry, tile, rules, group, finest, batch.pictures)
            if not _code_stage(geometry, tile, rules, batch, coders[index], group, stage, detail):
                return


@helper
def _code_stage(
    geometry: Geometry, tile: Tile, rules: Rules, batch: Batch, coder: Any, group: int, stage: int, detail: int
) -> bool:
    """Whether all of it was there."""
    turn, end = (0, rules.likely_sweeps) if stage % 2 else (rules.likely_sweeps, len(rules.sweeps))
    while turn < end:
        batch.turn[0], sweep = turn, rules.sweeps[turn]
        count = select(geometry, tile, batch, sweep, group, stage // 2)
        if count:
            if detail == WITH_PRIOR:
                predict(geometry, tile, rules, batch, sweep)
            coded = code_symbols(
                coder, pointer(batch.frequencies, 0), pointer(batch.symbols, 0), count, alphabet(sweep)
            )
            absorb(geometry, tile, rules, batch, sweep, coded)
            if coded < count:
                break
        turn += 1
    for index, band in enumerate(geometry.bands):
        if band.group == group and tile.planes[index] == stage // 2:
            tile.waiting[index] = rules.waiting[turn]
    return turn == end
