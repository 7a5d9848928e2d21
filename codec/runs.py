"""How a series of channels is shared out over the cores, in either direction."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from codec.model import Latents


def runs(latents: Latents, channels: Sequence[int]) -> Iterator[slice]:
    """Stretches of `channels` that each lane can go through by itself. Finish one before asking for the next."""
    starts = [index for index, channel in enumerate(channels) if index == 0 or channel in latents.joins]
    for start, end in pairwise([*starts, len(channels)]):
        if channels[start] in latents.joins:
            latents.join(channels[start])
        yield slice(start, end)
