"""From a source to a stream: analyse, rank, code."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from codec.decoding import synthesis
from codec.entropy import LaneEncoder
from codec.errors import CodecError
from codec.frames import length_bits_for, read_frames, write_frame
from codec.header import Header, check_limits
from codec.kinds import kind_of
from codec.lanes import weave
from codec.limits import DEFAULT_LIMITS, Limits
from codec.model import Latents, Metric, Model, Request
from codec.registry import ModelChoice, Weights, default_model, load_model, model_name
from codec.runs import runs
from codec.searching import Goal, LeastPsnr, MostError
from codec.shapley.ordering import stream_order
from codec.support.threads import parallel_map
from codec.targets import Target


@dataclass(frozen=True)
class Ranked:
    """A source that is analysed and ranked, but not coded yet."""

    header: Header
    latents: Latents
    values: Sequence[float]
    sizes: Sequence[float]
    psnr: Callable[[Any], float] | None
    model: Model
    max_error: Callable[[Any], float] | None = None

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
    max_error: float | None = None,
    model: ModelChoice | None = None,
    weights: Weights = None,
    preset: str | None = None,
    metric: Metric = "mse",
    importance: Any = None,
    frame: int | None = None,
    keep_metadata: bool = False,
    limits: Limits = DEFAULT_LIMITS,
    progress: bool = False,
    **settings: Any,
) -> bytes:
    """Compress a source into a stream that stores its channels best first.

    A picture is a path, a PIL image, an array (height, width, colour) or a tensor (colour, height, width). Give at most
    one target: `k` channels, `max_bytes`, `bpp` bits a pixel, a `psnr` in dB, or a `max_error` that no sample exceeds.
    The last two are checked by decoding. With no target, the default model gives back every sample exactly.
    `metric` says what "best" means: "mse", "perceptual", or a function of two PIL images (original, decoded) that is
    lower when they are closer. `importance` is a grey picture or an array that is highest where quality matters most.
    `frame` picks one picture of an animation, and `keep_metadata` keeps EXIF and XMP.
    `model` is the name of an installed model or a subclass of `codec.model.Model`, and `settings` go to it.
    `preset` names other weights that the model bundles, such as "fast".
    """
    target = Target(k, max_bytes, bpp, psnr, max_error)
    ranked = analyse(
        source,
        k=k,
        model=model,
        weights=weights,
        preset=preset,
        metric=metric,
        importance=importance,
        frame=frame,
        keep_metadata=keep_metadata,
        limits=limits,
        progress=progress,
        **settings,
    )
    if goal := _goal(ranked, target):
        limits.check("memory", 2 * ranked.model.decoding_memory(ranked.header))  # the encoder's latents stay
        return _shortest_stream(ranked, goal)
    return write_stream(ranked, ranked.order, target)


def analyse(
    source: Any,
    *,
    k: int | None = None,
    model: ModelChoice | None = None,
    weights: Weights = None,
    preset: str | None = None,
    metric: Metric = "mse",
    importance: Any = None,
    frame: int | None = None,
    keep_metadata: bool = False,
    limits: Limits = DEFAULT_LIMITS,
    progress: bool = False,
    **settings: Any,
) -> Ranked:
    """The first half of `encode`: a source's channels, with their Shapley values and estimated sizes."""
    model = default_model() if model is None else model
    plugin, name = load_model(model, weights, preset), model_name(model)
    if unknown := sorted(settings.keys() - plugin.settings.keys()):
        known = ", ".join(plugin.settings) or "none"
        raise CodecError(f"the model {name!r} has no setting {unknown[0]!r}; its settings are: {known}")
    if not callable(metric) and metric not in plugin.metrics:
        known = ", ".join(map(repr, plugin.metrics))
        raise CodecError(f"the model {name!r} has no metric {metric!r}; give one of {known}, or a function")
    if importance is not None and not plugin.takes_importance:
        raise CodecError(f"the model {name!r} takes no importance mask")
    request = Request(metric, k if plugin.fitted else None, settings, limits, progress, importance=importance)
    analysis, (kind, depth), metadata, max_error = kind_of(plugin).analyse(
        plugin, source, request, frame, keep_metadata
    )
    if analysis.values is None or not np.isfinite([analysis.values, analysis.sizes]).all():
        raise CodecError(f"the model {name!r} and the metric did not give each channel a finite value")
    values, sizes = [float(value) for value in analysis.values], [float(size) for size in analysis.sizes]
    shape = tuple(map(int, analysis.shape))
    # Whatever an exact model expects, noise can take more bytes than the samples themselves.
    length_bits = length_bits_for(shape, [*sizes, plugin.exact * math.prod(shape) * depth / 16])
    header = Header(name, plugin.fingerprint, shape, depth, len(sizes), length_bits, metadata, analysis.side, kind)
    check_limits(header, limits)
    return Ranked(header, analysis.latents, values, sizes, analysis.psnr, plugin, max_error)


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


def _goal(ranked: Ranked, target: Target) -> Goal | None:
    name = ranked.header.model
    if target.psnr == math.inf and ranked.max_error:  # which asks for the colour of clear pixels too
        largest = ranked.max_error
        return LeastPsnr(lambda decoded: -math.inf if largest(decoded) else math.inf, math.inf)
    if target.psnr is not None:
        if ranked.psnr is None:
            raise CodecError(f"the model {name!r} does not measure PSNR; give k or a size instead")
        return LeastPsnr(ranked.psnr, float(target.psnr))
    if target.max_error is not None:
        if ranked.max_error is None:
            raise CodecError(f"max_error is for pictures, which the model {name!r} does not take; give k or a size")
        return MostError(ranked.max_error, float(target.max_error))
    return None


def _shortest_stream(ranked: Ranked, goal: Goal) -> bytes:
    """The encoder's latents tell in which channel to cut. Only what a decoder makes of the bytes counts as proof."""
    header, order = ranked.header, ranked.order
    start = len(header.to_bytes())

    def margin_of(stream: bytes) -> float:
        return goal.margin(synthesis(ranked.model, header, stream, start))

    for count in range(goal.channels_needed(ranked.latents, order), len(order) + 1):
        stream = write_stream(replace(ranked, latents=ranked.latents.copy()), order, Target(count))
        if (margin := margin_of(stream)) >= 0:
            break
    else:
        raise goal.unreachable(margin)
    ends = [start, *(frame.end for frame in read_frames(header, stream, start, set()))]
    return stream[: goal.shortest(lambda size: margin_of(stream[:size]), ends[-2], ends[-1], margin)]
