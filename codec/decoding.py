"""From a stream, whole or arriving, back to data."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from codec.entropy import lane_decoder
from codec.errors import CodecError, CutHeaderError, DamagedStreamError
from codec.frames import Frame, read_frames
from codec.header import Header, read_header
from codec.kinds import kind_of
from codec.lanes import unweave
from codec.limits import DEFAULT_LIMITS, Limits
from codec.model import Latents, Model, Precedence
from codec.pictures.presenting import check_output
from codec.registry import ModelChoice, Weights, model_for
from codec.runs import runs
from codec.stream import Stream, as_bytes
from codec.support.threads import parallel_map
from codec.targets import Target


def decode(
    stream: Stream,
    k: int | None = None,
    *,
    model: ModelChoice | None = None,
    weights: Weights = None,
    output: str = "pil",
    salvage: bool = False,
    limits: Limits = DEFAULT_LIMITS,
) -> Any:
    """Decode a stream, or any start of one that holds the header.

    A picture comes back as a PIL image, or with `output` as a "numpy" array or a "torch" tensor. `k` reads only the
    first k channels. Damage raises `DamagedStreamError`; with `salvage`, the channels before it are decoded instead.
    A stream names its model, so `model` is needed only for a class that is not installed.
    """
    check_output(output)
    target, data = Target(k), as_bytes(stream, limits)
    header, start = read_header(data, limits)
    target.channel_count(header)
    plugin = _admitted_model(header, model, weights, limits, copies=1)
    return kind_of(header).present(synthesis(plugin, header, data, start, k, salvage), header, output, limits)


def synthesis(
    plugin: Model, header: Header, stream: bytes, start: int, k: int | None = None, salvage: bool = False
) -> Any:
    """What `plugin` makes of the frames that begin at `start`. They are decoded in one run, a cut one included."""
    latents = plugin.blank(header)
    whole, cut, damage = _arrived(header, stream, start, set(), latents.precedence, k)
    if damage and not salvage:
        raise DamagedStreamError(damage)
    try:
        _decode_frames(latents, whole + cut)
        return latents.finish()
    except DamagedStreamError:
        if not (salvage and cut):
            raise
    del latents  # the cut frame has no checksum, so it may be what spoilt them
    return synthesis(plugin, header, stream[: whole[-1].end if whole else start], start)


class Decoder:
    """Decodes a stream as it arrives: `feed` it bytes, and ask for the best `picture` so far at any time.

    Each channel is entropy-decoded once, when its frame is whole and verified. With `k`, channels past the first k are
    ignored. With `salvage`, a damaged frame ends the stream instead of raising, and `damage` keeps the error.
    """

    def __init__(
        self,
        *,
        k: int | None = None,
        model: ModelChoice | None = None,
        weights: Weights = None,
        salvage: bool = False,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        self.header: Header | None = None
        """None until the header has arrived."""
        self.damage: DamagedStreamError | None = None
        self._target = Target(k)
        self._model, self._weights, self._salvage, self._limits = model, weights, salvage, limits
        self._buffer = bytearray()
        self._position = 0
        self._channels: set[int] = set()
        self._awaited = 0  # the stream's size once the frame that has begun to arrive is whole
        self._latents: Latents | None = None

    @property
    def k(self) -> int:
        """How many channels are whole."""
        return len(self._channels)

    @property
    def ready(self) -> bool:
        """Whether there is a picture to ask for."""
        return self.header is not None

    def feed(self, data: bytes | bytearray | memoryview) -> None:
        """Take the next bytes of the stream."""
        if self.damage is None:
            self._buffer += data
            try:
                with suppress(CutHeaderError):
                    self._advance()
            except DamagedStreamError as error:
                # Only copies are kept and raised: a traceback that led back here would hold the latents in a cycle.
                self.damage, self._awaited = DamagedStreamError(*error.args), 0
        self._raise_damage()

    def picture(self, output: str = "pil") -> Any:
        """The best result of the bytes so far. `output` is "pil", "numpy" or "torch"; other data comes as it is."""
        data, (header, _) = self.data(), self._open()
        return kind_of(header).present(data, header, output, self._limits)

    def data(self) -> Any:
        """The best result so far as the model gives it: for a picture, an array of height, width and components."""
        self._raise_damage()
        header, latents = self._open()
        if len(self._buffer) < self._awaited:
            fuller = latents.copy()
            try:
                _decode_frames(fuller, self._read(header, latents).cut)
                return fuller.finish()
            except DamagedStreamError:
                if not self._salvage:
                    raise
        return latents.synthesise()

    def _raise_damage(self) -> None:
        if self.damage is not None and not (self._salvage and self._latents is not None):
            raise DamagedStreamError(*self.damage.args)

    def _advance(self) -> None:
        header, latents = self._open()
        # Reading a long frame anew for each small piece would take quadratic time.
        if len(self._buffer) < self._awaited:
            return
        whole, cut, damage = self._read(header, latents)
        if whole and (self._salvage or not damage):
            self._latents = None  # a failure half-way leaves nothing that could be salvaged
            _decode_frames(latents, whole)
            self._latents, self._position = latents, whole[-1].end
            self._channels.update(frame.channel for frame in whole)
        if damage:
            raise DamagedStreamError(damage)
        self._awaited = cut[0].end + cut[0].missing if cut else 0

    def _read(self, header: Header, latents: Latents) -> "_Arrival":
        return _arrived(header, self._buffer, self._position, self._channels, latents.precedence, self._target.k)

    def _open(self) -> tuple[Header, Latents]:
        if self.header is None:
            header, self._position = read_header(self._buffer, self._limits)
            self._target.channel_count(header)
            self._latents = _admitted_model(header, self._model, self._weights, self._limits, copies=2).blank(header)
            self.header = header
        if self._latents is None:
            raise CodecError("the decoder was interrupted inside a channel; feed the stream to a new one")
        return self.header, self._latents


def _admitted_model(header: Header, model: ModelChoice | None, weights: Weights, limits: Limits, copies: int) -> Model:
    """The stream's model, if so many `copies` of its latents are within the limits."""
    plugin = model_for(header, weights, model)
    if kind_of(plugin) is not kind_of(header):
        raise CodecError(f"the stream's header does not describe data of the model {header.model!r}")
    limits.check("pixels", plugin.padded_pixels(header.shape))
    limits.check("memory", copies * plugin.decoding_memory(header))
    return plugin


class _Arrival(NamedTuple):
    whole: list[Frame]
    cut: list[Frame]
    """The last frame, if the stream ends inside it."""
    damage: str
    """What is wrong with the bytes that follow these frames, if anything."""


def _arrived(
    header: Header, stream: bytes | bytearray, start: int, known: set[int], precedence: Precedence, k: int | None
) -> _Arrival:
    """The frames from `start` on, until k channels are there with those that are `known` already."""
    seen, whole = set(known), list[Frame]()
    frames = read_frames(header, stream, start, seen)
    try:
        while len(seen) != k and (frame := next(frames, None)):
            for earlier, later in precedence:
                if later == frame.channel and earlier not in seen:
                    raise DamagedStreamError(f"the stream is damaged: channel {later} comes before channel {earlier}")
            if not frame.verified:
                return _Arrival(whole, [frame], "")
            whole.append(frame)
    except DamagedStreamError as error:
        return _Arrival(whole, [], str(error))
    return _Arrival(whole, [], "")


def _decode_frames(latents: Latents, frames: Sequence[Frame]) -> None:
    for part in runs(latents, [frame.channel for frame in frames]):
        _decode_run(latents, frames[part])


def _decode_run(latents: Latents, frames: Sequence[Frame]) -> None:
    """Each lane goes through all the frames by itself, so it stays in one core's cache and waits for no other."""
    count = latents.lanes_of(frames[0].channel)
    woven = [unweave(frame.payload, frame.payload_size, count) for frame in frames]

    def decode_lane(lane: int) -> None:
        latents.code_run([frame.channel for frame in frames], lane, [lane_decoder(lanes[lane]) for lanes in woven])

    parallel_map(decode_lane, range(count))
