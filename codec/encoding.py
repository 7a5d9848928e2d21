"""From a source to a stream: analyse, rank, code."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from codec.decoding import synthesis
from codec.entropy import LaneEncoder
from codec.errors import CodecError
from codec.frames import length_bits_for, write_frame
from codec.header import Header, check_limits
from codec.kinds import kind_of
from codec.lanes import weave
from codec.limits import DEFAULT_LIMITS, Limits
from codec.model import Latents, Metric, Model, Request
from codec.registry import ModelChoice, Weights, default_model, load_model, model_name
from codec.runs import runs
from codec.shapley.ordering import stream_order
from codec.support.threads import parallel_map
from codec.targets import Target

_PSNR_SIZE_TOLERANCE = 1 / 256


@dataclass(frozen=True)
class Ranked:
    """A source that is analysed and ranked, but not coded yet."""

    header: Header
    latents: Latents
    values: Sequence[float]
    sizes: Sequence[float]
    psnr: Callable[[Any], float] | None
    model: Model

    @property
    def order(self) -> list[int]:
        return stream_order(self.values, self.sizes, self.latents.precedence)


def encode(
    source: Any,
    k: int | None = None,
    *,
    max_bytes: int | None = None,
    bpp: float | None = None,
    psnr: float | None = None,
    model: ModelChoice | None = None,
    weights: Weights = None,
    metric: Metric = "mse",
    frame: int | None = None,
    keep_metadata: bool = False,
    limits: Limits = DEFAULT_LIMITS,
    progress: bool = False,
    **settings: Any,
) -> bytes:
    """Compress a source into a stream that stores its channels best first.

    A picture is a path, a PIL image, an array (height, width, colour) or a tensor (colour, height, width). Give at most
    one target: `k` channels, `max_bytes`, `bpp` bits a pixel, or a `psnr` in dB that the decoder is checked to reach.
    `metric` says what "best" means: "mse", "perceptual", or a function of two PIL images (original, decoded) that is
    lower when they are closer. `frame` picks one picture of an animation, and `keep_metadata` keeps EXIF and XMP.
    `model` is the name of an installed model or a subclass of `codec.model.Model`, and `settings` go to it.
    """
    target = Target(k, max_bytes, bpp, psnr)
    ranked = analyse(
        source,
        k=k,
        model=model,
        weights=weights,
        metric=metric,
        frame=frame,
        keep_metadata=keep_metadata,
        limits=limits,
        progress=progress,
        **settings,
    )
    if psnr is None:
        return write_stream(ranked, ranked.order, target)
    measure, header, plugin = ranked.psnr, ranked.header, ranked.model
    if measure is None:
        raise CodecError(f"the model {header.model!r} does not measure PSNR; give k or a size instead")
    limits.check("memory", plugin.decoding_memory(header))
    header_size, stream = len(header.to_bytes()), write_stream(ranked, ranked.order, Target())
    del ranked  # its latents are as large as the decoder's

    def psnr_at(size: int) -> float:
        return measure(synthesis(plugin, header, stream[:size], header_size))

    return stream[: _shortest_reaching(psnr, psnr_at, header_size, len(stream))]


def analyse(
    source: Any,
    *,
    k: int | None = None,
    model: ModelChoice | None = None,
    weights: Weights = None,
    metric: Metric = "mse",
    frame: int | None = None,
    keep_metadata: bool = False,
    limits: Limits = DEFAULT_LIMITS,
    progress: bool = False,
    **settings: Any,
) -> Ranked:
    """The first half of `encode`: a source's channels, with their Shapley values and estimated sizes."""
    model = default_model() if model is None else model
    plugin, name = load_model(model, weights), model_name(model)
    if unknown := sorted(settings.keys() - plugin.settings.keys()):
        known = ", ".join(plugin.settings) or "none"
        raise CodecError(f"the model {name!r} has no setting {unknown[0]!r}; its settings are: {known}")
    if not callable(metric) and metric not in plugin.metrics:
        known = ", ".join(map(repr, plugin.metrics))
        raise CodecError(f"the model {name!r} has no metric {metric!r}; give one of {known}, or a function")
    request = Request(metric, k if plugin.fitted else None, settings, limits, progress)
    analysis, depth, metadata = kind_of(plugin).analyse(plugin, source, request, frame, keep_metadata)
    if analysis.values is None or not np.isfinite([analysis.values, analysis.sizes]).all():
        raise CodecError(f"the model {name!r} and the metric did not give each channel a finite value")
    values, sizes = [float(value) for value in analysis.values], [float(size) for size in analysis.sizes]
    shape = tuple(map(int, analysis.shape))
    header = Header(
        name, plugin.fingerprint, shape, depth, len(sizes), length_bits_for(shape, sizes), metadata, analysis.side
    )
    check_limits(header, limits)
    return Ranked(header, analysis.latents, values, sizes, analysis.psnr, plugin)


def write_stream(ranked: Ranked, order: Sequence[int], target: Target) -> bytes:
    """Code channels in `order` until `target` is met. This uses the latents up."""
    header = ranked.header
    stream = bytearray(header.to_bytes())
    size_limit = target.byte_count(header, len(stream)) or math.inf
    waiting = list(order[: target.channel_count(header)])
    total_value = sum(max(value, 0) for value in ranked.values) or 1
    while waiting and len(stream) < size_limit:
        # Lanes wait for each other after each run, so a run takes every channel that is expected to fit.
        fitting = np.cumsum([ranked.sizes[channel] for channel in waiting]) < size_limit - len(stream)
        count = max(1, int(fitting.sum()))
        run, waiting = waiting[:count], waiting[count:]
        for channel, coded in zip(run, _encode_channels(ranked.latents, run), strict=True):
            stream += write_frame(header, stream, channel, ranked.values[channel] / total_value, weave(coded))
    return bytes(stream[: int(min(size_limit, len(stream)))])


def _encode_channels(latents: Latents, channels: Sequence[int]) -> Iterator[Sequence[bytes]]:
    """For each channel, the bytes of its lanes."""
    for part in runs(latents, channels):
        lanes = range(latents.lanes_of(channels[part.start]))
        yield from zip(*parallel_map(partial(_encode_lane, latents, channels[part]), lanes), strict=True)


def _encode_lane(latents: Latents, channels: Sequence[int], lane: int) -> list[bytes]:
    encoders = [LaneEncoder() for _ in channels]
    latents.code_run(channels, lane, encoders)
    return [encoder.finish() for encoder in encoders]


def _shortest_reaching(target: float, psnr_at: Callable[[int], float], low: int, high: int) -> int:
    """A size whose PSNR reaches `target`, close to the smallest that does."""
    above = psnr_at(high) - target
    if above < 0:
        raise CodecError(f"a PSNR of {target:g} dB is unreachable: all channels give {above + target:.2f} dB")
    below = psnr_at(low) - target
    if below >= 0:
        return low
    # False position on the square root of the size, in which PSNR is nearly straight. Halving the end that stays put
    # (the Illinois rule) closes the bracket from both sides.
    moved_high = None
    while high - low > max(1, high * _PSNR_SIZE_TOLERANCE):
        share = below / (below - above) if math.isfinite(above) and above > 0 else 0.5
        margin = max(1, int(high * _PSNR_SIZE_TOLERANCE / 2))
        size = round((math.sqrt(low) * (1 - share) + math.sqrt(high) * share) ** 2)
        size = min(max(size, low + margin), high - margin)
        excess = psnr_at(size) - target
        if excess >= 0:
            high, above, below = size, excess, below / 2 if moved_high is True else below
        else:
            low, below, above = size, excess, above / 2 if moved_high is False else above
        moved_high = excess >= 0
    return high
