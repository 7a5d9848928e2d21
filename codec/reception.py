"""One stream's frames on their way into a model's latents. Only what the caller will see is read, held and decoded."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from codec.entropy import lane_decoder
from codec.errors import CodecError, DamagedStreamError
from codec.frames import OpenFrame, open_frames
from codec.header import Header
from codec.kinds import kind_of
from codec.lanes import Lane, read_lanes
from codec.limits import DEFAULT_LIMITS, Limits
from codec.model import Latents, Model, View
from codec.pictures.resizing import cropped, reduced
from codec.registry import ModelChoice, Weights, model_for
from codec.runs import runs
from codec.sources import Source
from codec.support.threads import parallel_map
from codec.targets import Target
from codec.viewport import Viewport

_WHOLE = Viewport()


class Coded(NamedTuple):
    """The lanes of one channel that are needed."""

    channel: int
    lanes: dict[int, Lane]


class Arrival(NamedTuple):
    whole: list[Coded]
    end: int
    """Where the last whole frame stops in the source."""
    cut: list[Coded]
    """The next frame, if the stream ends inside it."""
    awaited: int
    """Where that frame would stop."""
    damage: str
    """What is wrong with the bytes that follow the whole frames, if anything."""


class Reception:
    """The first `k` channels of a stream, seen through a viewport."""

    def __init__(
        self,
        plugin: Model,
        header: Header,
        k: int | None = None,
        viewport: Viewport = _WHOLE,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        self.header, self._plugin, self._k, self._viewport, self._limits = header, plugin, k, viewport, limits
        self._view = viewport.view(header)
        self.latents = self._blank()
        self.seen: set[int] = set()
        """The channels whose frames have been taken whole."""
        self.damage = ""
        """What `decode` salvaged the stream from, if anything."""
        self._showing = {channel for channel in range(header.channels) if self.latents.shows(channel)}
        self._deferred: list[Coded] = []

    @classmethod
    def admit(
        cls,
        header: Header,
        target: Target,
        viewport: Viewport,
        model: ModelChoice | None,
        weights: Weights,
        limits: Limits,
        copies: int = 1,
    ) -> Self:
        """With the stream's own model, if so many `copies` of its latents are within the limits."""
        target.channel_count(header)
        view, plugin = viewport.view(header), model_for(header, weights, model)
        if kind_of(plugin) is not kind_of(header):
            raise CodecError(f"the stream's header does not describe data of the model {header.model!r}")
        viewport.check(header, limits)
        limits.check("pixels", plugin.padded_pixels(header.shape))
        memory = plugin.viewing_memory(header, view) if view else plugin.decoding_memory(header)
        limits.check("memory", copies * memory)
        return cls(plugin, header, target.k, viewport, limits)

    def decode(self, source: Source, salvage: bool = False) -> Any:
        """All the frames in one run, a cut one included, and then the data. This uses the latents up."""
        whole, _, cut, _, self.damage = self.read(source)
        if self.damage and not salvage:
            raise DamagedStreamError(self.damage)
        try:
            self.take(whole + cut)
            whole = whole if salvage and cut else []  # the bytes can go before the synthesis
            return self._in_view(self.latents, self.latents.finish())
        except DamagedStreamError as error:
            if not (salvage and cut):
                raise
            self.damage = str(error)
        del self.latents  # the cut frame has no checksum, so it may be what spoilt them
        self.latents, self._deferred = self._blank(), []
        self.take(whole)
        return self._in_view(self.latents, self.latents.finish())

    def read(self, source: Source) -> Arrival:
        """The frames that follow those that have been taken, as far as they can change the result."""
        seen, whole, end = set(self.seen), list[Coded](), source.position
        frames = open_frames(self.header, source, seen)
        try:
            while not self._has_enough(seen) and (frame := next(frames, None)):
                coded = self._needed_part(frame, seen)
                if frame.channel not in seen:
                    return Arrival(whole, end, [coded], frame.end, "")
                whole.append(coded)
                end = frame.end
        except DamagedStreamError as error:
            return Arrival(whole, end, [], 0, str(error))
        return Arrival(whole, end, [], 0, "")

    def take(self, frames: Sequence[Coded]) -> None:
        """Decode frames. Those that do not show wait for one that does, and may wait for ever."""
        self.seen.update(frame.channel for frame in frames)
        waiting = self._deferred + [frame for frame in frames if frame.lanes]
        due = max((count for count, frame in enumerate(waiting, 1) if frame.channel in self._showing), default=0)
        self._deferred = waiting[due:]
        _decode_frames(self.latents, waiting[:due])

    def preview(self, cut: Sequence[Coded]) -> Any:
        """The data so far, with a cut frame if there is one. The latents stay as they are."""
        if not any(frame.channel in self._showing for frame in cut):
            return self._in_view(self.latents, self.latents.synthesise())
        fuller = self.latents.copy()
        _decode_frames(fuller, [*self._deferred, *cut])
        return self._in_view(fuller, fuller.finish())

    @property
    def is_finished(self) -> bool:
        return self._has_enough(self.seen) or len(self.seen) == self.header.channels

    def _in_view(self, latents: Latents, data: Any) -> Any:
        """Crop and reduce a synthesis as far as its model has not."""
        view = self._view
        if view is None or latents.view == view:
            return data
        left, top, *_ = latents.view or View(0, 0, 0, 0)
        box = view.left - left, view.top - top, view.right - left, view.bottom - top
        if view.reduce == 1:
            return cropped(data, box)
        metadata = kind_of(self.header).metadata(self.header, self._limits)
        has_alpha = metadata is not None and metadata.has_alpha(data.shape[2])
        return reduced(data[box[1] : box[3], box[0] : box[2]], view.reduce, has_alpha)

    def present(self, data: Any, output: str) -> Any:
        return self.padded(kind_of(self.header).present(data, self.header, output, self._limits), output)

    def padded(self, picture: Any, output: str = "numpy") -> Any:
        overhang = self._viewport.overhang(self.header)
        return cropped(picture, overhang, output) if overhang else picture

    def _blank(self) -> Latents:
        latents = self._plugin.blank(self.header)
        if self._view:
            latents.narrow(self._view)
        return latents

    def _has_enough(self, seen: set[int]) -> bool:
        """Where every channel is wanted, it is never enough: the stream must also be seen to end."""
        return len(seen) == self._k or (len(self._showing) < self.header.channels and self._showing <= seen)

    def _needed_part(self, frame: OpenFrame, seen: set[int]) -> Coded:
        latents, channel = self.latents, frame.channel
        for earlier, later in latents.precedence:
            if later == channel and earlier not in seen:
                raise DamagedStreamError(f"the stream is damaged: channel {later} comes before channel {earlier}")
        if not (needed := latents.needed_lanes(channel)):
            frame.skip()
            return Coded(channel, {})
        lanes = read_lanes(frame.read, frame.payload_size, latents.lanes_of(channel), needed)
        frame.verify()
        return Coded(channel, lanes)


def _decode_frames(latents: Latents, frames: Sequence[Coded]) -> None:
    for part in runs(latents, [frame.channel for frame in frames]):
        _decode_run(latents, frames[part])


def _decode_run(latents: Latents, frames: Sequence[Coded]) -> None:
    """Each lane goes through all the frames by itself, so it stays in one core's cache and waits for no other."""

    def decode_lane(lane: int) -> None:
        own = [frame for frame in frames if lane in frame.lanes]
        latents.code_run([frame.channel for frame in own], lane, [lane_decoder(frame.lanes[lane]) for frame in own])

    sizes: Counter[int] = Counter()
    for frame in frames:
        sizes.update({index: len(lane.data) for index, lane in frame.lanes.items()})
    parallel_map(
        decode_lane, [lane for lane, _ in sizes.most_common()]
    )  # the short ones last, so the cores end together
