"""The latents of an exact picture: a lossy model's channels, with the pins inside one, and then the ending's."""

import copy
from collections.abc import Collection, Sequence
from functools import cache
from itertools import pairwise
from typing import Protocol, Self

import numpy as np

from codec.model import Coder, Corners, Latents, Precedence, View
from codec.pictures.ranges import TOP
from codec_image.ending.latents import FRACTION_BITS, LAYERS, Ending
from codec_image.exact.pins import Pins, area_in
from codec_image.exact.scale import look_up
from codec_image.exact.side import Side


class Lossy(Protocol):
    """`Latents` of levels, which can also be rebuilt in a way that never changes."""

    lanes: int
    precedence: Precedence

    def narrow(self, view: View, plain: Corners | None = None) -> None: ...

    def needed_lanes(self, channel: int) -> Collection[int]: ...

    def shows(self, channel: int) -> bool: ...

    def code_run(self, channels: Sequence[int], lane: int, coders: Sequence[Coder]) -> None: ...

    def reveal(self, channel: int) -> None: ...

    def copy(self) -> Self: ...

    def synthesise(self) -> np.ndarray: ...

    def finish(self) -> np.ndarray: ...

    def plain(self, box: Corners | None = None) -> np.ndarray: ...


class ExactLatents(Latents):
    def __init__(
        self, shape: tuple[int, ...], side: Side, lossy: Lossy, pins: Pins, ending: Ending, carrier: int, channels: int
    ) -> None:
        """`lossy` has so many `channels`. The pins follow its own symbols in the lanes of the channel `carrier`."""
        self.side, self.pins, self._ending, self.carrier = side, pins, ending, carrier
        self._lossy: Lossy | None = lossy  # let go at the join, after which the ending knows more
        self._closing = range(channels, channels + LAYERS)
        self._shown = self._window = View(0, 0, shape[1], shape[0])
        self._pinned_lanes = set(pins.lanes_for(self._window))
        self.lanes, self.joins = lossy.lanes, (channels,)
        self.precedence = _precedence(lossy.precedence, channels, carrier if side.pins else None)

    @property
    def lossy(self) -> Lossy:
        assert self._lossy is not None, "the ending comes after every other channel"
        return self._lossy

    def lanes_of(self, channel: int) -> int:
        return self._ending.lanes if channel in self._closing else self.lanes

    def narrow(self, view: View) -> None:
        self.view = self._shown = self._window = view
        if view.reduce == 1:
            rows, columns = self._ending.window_for(self._area)
            self._window = View(columns.start, rows.start, columns.stop, rows.stop)
        self.lossy.narrow(view, self._window.box if view.reduce == 1 else None)
        self._pinned_lanes = set(self.pins.lanes_for(self._window))

    def needed_lanes(self, channel: int) -> Collection[int]:
        if channel in self._closing:
            return self._ending.lanes_for(self._area) if self._shown.reduce == 1 else ()
        return () if self._lossy is None else self._lossy.needed_lanes(channel)

    def shows(self, channel: int) -> bool:
        if channel in self._closing:
            return self._shown.reduce == 1
        return self._lossy is None or self._lossy.shows(channel) or channel == self.carrier

    def join(self, channel: int) -> None:
        levels, self._lossy = self.lossy.plain(self._window.box), None
        side, settled, hidden = self.side, None, None
        base = _fine_levels(levels, side) if side.dtype == np.uint8 else self._ordinary(levels)
        del levels
        if side.pins or any(scale.is_constant for _, scale in side.parts):
            settled = np.empty(base.shape, bool)
            for part, scale in side.parts:
                settled[..., part] = scale.is_constant
            self.pins.mark(settled, self._window)
        if side.alpha and settled is not None:
            hidden = self._pin_alpha(base)
        self._ending.start(base, settled, hidden, self._area)

    def code(self, channel: int, lane: int, coder: Coder) -> None:
        self.code_run([channel], lane, [coder])

    def code_run(self, channels: Sequence[int], lane: int, coders: Sequence[Coder]) -> None:
        if channels[0] in self._closing:
            self._ending.code_run([channel - self._closing.start for channel in channels], lane, coders)
            return
        if channels[0] == self.carrier and lane in self._pinned_lanes:  # with pins, precedence puts it first
            self.lossy.code_run(channels[:1], lane, [watched := _Watched(coders[0])])
            if watched.is_cut:
                return
            self.pins.code(lane, coders[0])
            channels, coders = channels[1:], coders[1:]
        if channels:
            self.lossy.code_run(channels, lane, coders)

    def reveal(self, channel: int) -> None:
        if channel in self.joins:
            self.join(channel)
        if channel in self._closing:
            self._ending.reveal(channel - self._closing.start)
            return
        self.lossy.reveal(channel)
        if channel == self.carrier and self.side.pins:
            self.pins.reveal()

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._lossy = None if self._lossy is None else self._lossy.copy()
        twin.pins, twin._ending = self.pins.copy(), self._ending.copy()
        return twin

    def synthesise(self) -> np.ndarray:
        return self._samples(last=False)

    def finish(self) -> np.ndarray:
        return self._samples(last=True)

    @property
    def _area(self) -> tuple[slice, slice]:
        return slice(self._shown.top, self._shown.bottom), slice(self._shown.left, self._shown.right)

    def _samples(self, last: bool) -> np.ndarray:
        if self._lossy is None:
            samples = self._ending.samples()[area_in(self._shown, self._window)]
            samples = np.ascontiguousarray(samples) if last else samples.copy()
            for part, scale in self.side.parts:
                scale.confine(samples[..., part])
        else:
            samples = self._ordinary(self._lossy.finish() if last else self._lossy.synthesise())
        if self.side.pins:
            (self.pins.write if self._shown.reduce == 1 else self.pins.write_reduced)(samples, self._shown)
        return samples

    def _ordinary(self, levels: np.ndarray) -> np.ndarray:
        """The values for which the lossy model's `levels` stand, in the same memory where they fit."""
        samples = _room_for(levels, self.side.components, self.side.dtype)
        for part, scale in self.side.parts:
            if scale.is_constant:
                samples[..., part] = scale.least
            else:
                scale.restore(levels[..., part], samples[..., part])
        return samples

    def _pin_alpha(self, base: np.ndarray) -> np.ndarray:
        """Put clear and opaque into the base, as context for the samples around them. Returns where it is clear."""
        side, alpha = self.side, base[..., -1]
        assert side.alpha is not None
        clear = np.full(alpha.shape, side.alpha.greatest == 0)
        for value, where in self.pins.common_values(side.components - 1, self._window):
            if side.alpha.holds(value):
                np.copyto(alpha, int(value) << FRACTION_BITS if side.dtype == np.uint8 else value, where=where)
            if value == 0:
                clear |= where
        return clear


class _Watched:
    """A coder that remembers whether its lane was cut."""

    def __init__(self, coder: Coder) -> None:
        self._coder, self.is_cut = coder, False

    def code(self, frequencies: np.ndarray, symbols: np.ndarray | None) -> np.ndarray:
        coded = self._coder.code(frequencies, symbols)
        self.is_cut |= len(coded) < len(frequencies)
        return coded


def _precedence(lossy: Precedence, channels: int, first: int | None) -> Precedence:
    """The ending follows everything else, and `first`, if there is one, comes before everything else."""
    pairs = [(earlier, later) for earlier, later in lossy if later != first]
    waiting, awaited = ({pair[end] for pair in pairs} for end in (1, 0))
    if first is not None:
        pairs += [(first, channel) for channel in range(channels) if channel not in (first, *waiting)]
    pairs += [(channel, channels) for channel in range(channels) if channel not in awaited]
    return [*pairs, *pairwise(range(channels, channels + LAYERS))]


def _room_for(levels: np.ndarray, components: int, dtype: np.dtype) -> np.ndarray:
    if (levels.shape[2], levels.itemsize) == (components, dtype.itemsize):
        return levels.view(dtype)
    return np.empty((*levels.shape[:2], components), dtype)


def _fine_levels(levels: np.ndarray, side: Side) -> np.ndarray:
    """The base of an 8-bit picture, from levels of 16 bits."""
    base = _room_for(levels, side.components, np.dtype(np.int16))
    for part, scale in side.parts:
        least, greatest = (int(value) << FRACTION_BITS for value in (scale.least, scale.greatest))
        if scale.is_constant:
            base[..., part] = least
        else:
            look_up(_fine_table().clip(least, greatest), levels[..., part], base[..., part])
    return base


@cache
def _fine_table() -> np.ndarray:
    return (((np.arange(TOP + 1) << FRACTION_BITS) + 128) // 257).astype(np.int16)
