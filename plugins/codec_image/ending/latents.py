"""The ending of one picture: its blocks, and what is known of their samples."""

import copy
import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from codec.entropy import Echo, kernel_coders
from codec.model import Coder
from codec.support.threads import parallel_map, thread_count
from codec_image.ending import causal, peeling
from codec_image.ending.block import Area, Block, Plan, rounded, with_margin
from codec_image.ending.kernels.causal import BLOCK, MARGIN
from codec_image.ending.kernels.numbers import code_field
from codec_image.ending.kernels.state import FRACTION_BITS, LARGEST_BASE, LAYERS
from codec_image.ending.weights import EndingWeights

__all__ = ["FRACTION_BITS", "LAYERS", "Ending", "peak_memory"]

_SCRATCH = 6 << 20  # for the block that a thread is working on
_PER_BLOCK = 2048


class Ending:
    """Three layers that turn a base into the true samples. Each lane is a block, and shares nothing with the others."""

    def __init__(
        self, weights: EndingWeights, shape: tuple[int, ...], dtype: DTypeLike, truth: np.ndarray | None = None
    ) -> None:
        """An encoder passes the `truth`."""
        self._weights, self._shape, self._dtype, self._truth = weights, shape, np.dtype(dtype), truth
        self._across = math.ceil(shape[1] / BLOCK)
        self.lanes = math.ceil(shape[0] / BLOCK) * self._across
        self._plans: dict[int, tuple[bool, list[Plan]]] = {}  # and whether the block is peeled
        self._depths: dict[int, int] = {}  # for each lane that is wanted and not cut, how many layers it has

    def lanes_for(self, area: Area | None) -> list[int]:
        rows, columns = self._blocks(area)
        return [row * self._across + column for row in rows for column in columns]

    def window_for(self, area: Area | None) -> Area:
        """Where the blocks of an area read the base."""
        rows, columns = (
            slice(max(blocks.start * BLOCK - MARGIN, 0), min(blocks.stop * BLOCK + MARGIN, side))
            for blocks, side in zip(self._blocks(area), self._shape, strict=False)
        )
        return rows, columns

    def start(
        self,
        base: np.ndarray,
        settled: np.ndarray | None = None,
        hidden: np.ndarray | None = None,
        area: Area | None = None,
    ) -> None:
        """Take the base, in arrays that cover `window_for(area)`. They are kept, and must not change.

        The base of an 8-bit picture is int16 with `FRACTION_BITS`, and any other has the picture's own type. Samples
        that are `settled` are not coded. The colour of pixels that are `hidden` comes last of all.
        """
        self._window = self.window_for(area)
        shape = (*(span.stop - span.start for span in self._window), self._shape[2])
        if (base.shape, base.dtype) != (shape, np.int16 if self._dtype == np.uint8 else self._dtype):
            raise ValueError(f"a base of {base.shape} {base.dtype} does not suit a window of {shape} {self._dtype}")
        self._base, self._settled, self._hidden = base, settled, hidden
        self._samples = np.empty(shape, self._dtype)
        for top in range(0, len(base), BLOCK):
            self._samples[top : top + BLOCK] = rounded(base[top : top + BLOCK], self._dtype)
        self._plans, self._depths = {}, dict.fromkeys(self.lanes_for(area), 0)

    def code_run(self, layers: Sequence[int], lane: int, coders: Sequence[Coder]) -> None:
        """Pass layers of one block through their coders. A block that is not wanted, or was cut, stays as it is."""
        if lane not in self._depths:
            return
        block, hidden = self._block(lane)
        with kernel_coders(coders, encoding=self._truth is not None) as inner:
            for index, layer in enumerate(layers):
                if self._depths.pop(lane, None) == layer:
                    self._code_layer(lane, layer, block, hidden, inner[index : index + 1])
                    if not inner["stopped"][index]:
                        self._depths[lane] = layer + 1

    def reveal(self, layer: int) -> None:
        parallel_map(lambda lane: self.code_run([layer], lane, [Echo()]), list(self._depths))

    def copy(self) -> Self:
        other = copy.copy(self)
        other._plans, other._depths = dict(self._plans), dict(self._depths)
        if hasattr(self, "_samples"):
            other._samples = self._samples.copy()
        return other

    def samples(self) -> np.ndarray:
        """The best samples of the window so far. Coding changes this array."""
        return self._samples

    def _blocks(self, area: Area | None) -> list[range]:
        spans = (span.indices(side) for span, side in zip(area or np.s_[:, :], self._shape, strict=False))
        return [range(start // BLOCK, math.ceil(stop / BLOCK)) for start, stop, _ in spans]

    def _block(self, lane: int) -> tuple[Block, np.ndarray | None]:
        """The block, and which of its samples are hidden colour, if any are."""
        top, left = (BLOCK * index for index in divmod(lane, self._across))
        rows, columns = (
            slice(first - span.start, min(first + BLOCK, span.stop) - span.start)
            for first, span in zip((top, left), self._window, strict=True)
        )
        samples, hidden = self._samples[rows, columns], None
        wanted = np.ones(samples.shape, bool)
        if self._settled is not None:
            np.logical_not(self._settled[rows, columns], out=wanted)
        if self._hidden is not None and (clear := self._hidden[rows, columns, None]).any():
            hidden = wanted & clear
            hidden[..., -1] = False
            wanted ^= hidden
        truth = None if self._truth is None else self._truth[top : top + BLOCK, left : left + BLOCK]
        base = with_margin(self._base, (rows, columns))
        if self._dtype == np.uint8:
            base = base.clip(np.int16(0), np.int16(LARGEST_BASE))
        return Block(samples, base, wanted, truth), hidden

    def _code_layer(self, lane: int, layer: int, block: Block, hidden: np.ndarray | None, coders: np.ndarray) -> None:
        last = layer == LAYERS - 1
        if layer == 0:
            self._plans[lane] = self._code_plans(block, coders)
        peeled, plans = self._plans[lane]
        if peeled:
            peeling.code_layer(self._weights.networks[layer], layer, block, plans, coders)
        elif layer:
            causal.refine(block, plans, last, coders)
        if last:
            del self._plans[lane]
            if hidden is not None:
                causal.code_hidden(block._replace(wanted=hidden), coders)

    def _code_plans(self, block: Block, coders: np.ndarray) -> tuple[bool, list[Plan]]:
        """The start of the first layer, which for the causal coder is all of it."""
        bits, encoding = f"u{self._dtype.itemsize}", block.truth is not None
        wrong = block.truth is not None and (block.wanted & (block.truth.view(bits) != block.samples.view(bits))).any()
        if not code_field(int(wrong), 1, coders):
            return False, []
        if (
            self._dtype == np.uint8
            and self._weights.networks
            and code_field(encoding and peeling.suits(block), 1, coders)
        ):
            return True, peeling.code_plans(block, coders)
        return False, causal.code_high_bits(block, coders)


def peak_memory(shape: tuple[int, ...], dtype: DTypeLike) -> int:
    """The base, the samples and the lists of levels. The truth and the masks are the caller's."""
    blocks = math.ceil(shape[0] / BLOCK) * math.ceil(shape[1] / BLOCK)
    scratch = min(thread_count(), blocks) * _SCRATCH
    return 3 * np.dtype(dtype).itemsize * math.prod(shape) + blocks * _PER_BLOCK + scratch
