"""One model on one source, and coders that watch what it does."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from codec.decoding import Decoder
from codec.encoding import Ranked, analyse, write_stream
from codec.model import Latents, Model
from codec.registry import ModelChoice, Weights
from codec.targets import Target

_LARGEST_SUM = 1 << 16


def require(condition: Any, failure: str) -> None:
    """Unlike `assert`, this survives `python -O`."""
    if not condition:
        raise AssertionError(failure)


def sample_pictures(exact: bool = False) -> Iterator[np.ndarray]:
    """An `exact` model also gets wide and signed integers, floats, outliers, NaN, and colour under clear pixels."""
    y, x = np.mgrid[:45, :59]
    waves = [np.sin(x / 7 + phase) * np.cos(y / 9 - phase) for phase in (0, 0.5, 1, 3)]
    scene = (
        0.4 + 0.25 * np.dstack(waves) + 0.2 * (x > y)[..., None] + 0.1 * np.random.default_rng(0).random((45, 59, 1))
    )
    shallow, deep = (255 * scene).astype(np.uint8), (65535 * scene).astype(np.uint16)
    yield from (shallow[..., :3], shallow[:1, :1, :3], shallow[:1, :, :3], shallow[:, :2, :1], shallow[:17, :9, :2])
    yield from (shallow[:16, :16], deep[:13, :21, :3], deep[:8, :8, :1], np.zeros((9, 9, 3), np.uint8))
    if exact:
        clear, spoilt = shallow[:12, :12].copy(), scene[:11, :14, :1].astype(np.float32) * 900 - 300
        clear[:6, :, 3], spoilt[2, 3:7, 0] = 0, (np.nan, np.inf, -np.inf, -0.0)
        wide = deep[:10, :13, :1].astype(np.int32) - 30_000
        wide[4, 5] = -(2**31)
        yield from (clear, spoilt, wide, scene[:9, :10, :3].astype(np.float32))


@dataclass
class Trial:
    source: Any
    model: ModelChoice
    weights: Weights
    settings: Mapping[str, Any]

    @property
    def options(self) -> dict[str, Any]:
        return {"model": self.model, "weights": self.weights, **self.settings}

    @cached_property
    def ranked(self) -> Ranked:
        return analyse(self.source, **self.options)

    @cached_property
    def stream(self) -> bytes:
        return write_stream(replace(self.ranked, latents=self.unsent()), self.ranked.order, Target())

    @cached_property
    def receiver(self) -> Model:
        """Another instance than the encoder's, as a decoder elsewhere has."""
        sender = self.ranked.model
        return type(sender)(sender.weights_path)

    def decoder(self, **choices: Any) -> Decoder:
        return Decoder(model=self.model, weights=self.weights, **choices)

    def unsent(self) -> Latents:
        return self.ranked.latents.copy()

    def blank(self) -> Latents:
        return self.receiver.blank(self.ranked.header)

    def same(self, first: Any, second: Any) -> bool:
        """Whether two syntheses agree but for float rounding. Data that is no array is compared by its PSNR."""
        if isinstance(first, np.ndarray):
            level = np.iinfo(first.dtype).max // 255 if first.dtype in (np.uint8, np.uint16) else 1e-4
            return first.shape == second.shape and np.allclose(first, second, rtol=0, atol=level, equal_nan=True)
        return self.ranked.psnr is None or math.isclose(*map(self.ranked.psnr, (first, second)), abs_tol=0.01)


def traverse(latents: Latents, channels: Sequence[int], coder: Any) -> Latents:
    for channel in channels:
        if channel in latents.joins:
            latents.join(channel)
        for lane in range(latents.lanes_of(channel)):
            latents.code(channel, lane, coder)
    return latents


class Recorder:
    """An encoder that checks and keeps each batch."""

    def __init__(self) -> None:
        self.batches: list[tuple[np.ndarray, np.ndarray]] = []

    def code(self, frequencies: np.ndarray, symbols: np.ndarray | None) -> np.ndarray:
        require(frequencies.dtype.kind in "iu" and frequencies.ndim == 2, "a prior is not a table of integers")
        require(frequencies.shape[1] > 1, "a prior has fewer than two columns")
        require((frequencies > 0).all(), "a prior holds a frequency under 1")
        require((frequencies.sum(axis=1) <= _LARGEST_SUM).all(), f"a row of a prior sums to over {_LARGEST_SUM:,}")
        symbols = np.array(() if symbols is None else symbols, np.int32)
        require(symbols.shape == (len(frequencies),), "an encoder must give one symbol for each row of the prior")
        require(((symbols >= 0) & (symbols < frequencies.shape[1])).all(), "a symbol has no column in its prior")
        self.batches.append((frequencies.copy(), symbols.copy()))
        return symbols


class Player:
    """A decoder that gives back what a `Recorder` kept, if it is asked the same questions, in batches of any size."""

    def __init__(self, recorder: Recorder) -> None:
        self.waiting = [batch for batch in reversed(recorder.batches) if len(batch[1])]

    def code(self, frequencies: np.ndarray, symbols: np.ndarray | None) -> np.ndarray:
        answers = [np.empty(0, np.int32)]
        while len(frequencies):
            require(self.waiting, "the decoder asks for more symbols than the encoder gave")
            expected, given = self.waiting.pop()
            count = min(len(frequencies), len(given))
            asked, frequencies = frequencies[:count], frequencies[count:]
            require(np.array_equal(asked, expected[:count]), "the decoder's prior differs from the encoder's")
            answers.append(given[:count])
            if count < len(given):
                self.waiting.append((expected[count:], given[count:]))
        return np.concatenate(answers)


class Babbler:
    """A decoder of bytes that no encoder wrote."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)

    def code(self, frequencies: np.ndarray, symbols: np.ndarray | None) -> np.ndarray:
        return self._random.integers(frequencies.shape[1], size=len(frequencies), dtype=np.int32)
