"""From a stream, whole or arriving, back to data."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from codec.entropy import lane_decoder
from codec.errors import CodecError, CutHeaderError, DamagedStreamError
from codec.frames import Frame, read_frames
from codec.header import Header, read_header
from codec.kinds import kind_of
from codec.lanes import unweave
from codec.limits import DEFAULT_LIMITS, Limits
from codec.model import Latents
from codec.pictures.presenting import check_output
from codec.registry import Weights, model_for
from codec.stream import Stream, as_bytes
from codec.support.threads import parallel_map
from codec.targets import Target


class Decoder:
    """Decodes a stream as it arrives: `feed` it bytes, and ask for the best `picture` so far at any time.

    Each channel is entropy-decoded once, when its frame is whole and verified. With `k`, channels past the first k are
    ignored. With `salvage`, a damaged frame ends the stream instead of raising, and `damage` keeps the error.
    """

    def __init__(
        self, *, k: int | None = None, weights: Weights = None, salvage: bool = False, limits: Limits = DEFAULT_LIMITS
    ) -> None:
        self.header: Header | None = None
        """None until the header has arrived."""
        self.damage: DamagedStreamError | None = None
        self._target = Target(k)
        self._weights, self._salvage, self._limits = weights, salvage, limits
        self._buffer = bytearray()
        self._position = 0
        self._seen: set[int] = set()
        self._whole = 0
        self._awaited = 0  # the stream's size once the frame that has begun to arrive is whole
        self._latents: Latents | None = None

    @property
    def k(self) -> int:
        """How many channels are whole."""
        return self._whole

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
        return self._present(self.data(), output)

    def data(self) -> Any:
        """The best result so far as the model gives it: for a picture, an array of height, width and components."""
        return self._synthesise(final=False)

    def _synthesise(self, final: bool) -> Any:
        self._raise_damage()
        header, latents = self._open()
        if len(self._buffer) < self._awaited:
            fuller = latents if final and not self._salvage else latents.copy()
            try:
                _decode_frames(fuller, list(read_frames(header, self._buffer, self._position, self._seen)))
                latents = fuller
            except DamagedStreamError:
                if not self._salvage:
                    raise
        return latents.finish() if final else latents.synthesise()

    def _present(self, data: Any, output: str) -> Any:
        return kind_of(self.header).present(data, self.header, output, self._limits) if self.header else data

    def _raise_damage(self) -> None:
        if self.damage is not None and not (self._salvage and self._latents is not None):
            raise DamagedStreamError(*self.damage.args)

    def _advance(self) -> None:
        header, latents = self._open()
        # Reading a long frame anew for each small piece would take quadratic time.
        if len(self._buffer) < self._awaited:
            return
        frames = read_frames(header, self._buffer, self._position, self._seen)
        whole: list[Frame] = []
        try:
            while self._whole + len(whole) != self._target.k and (frame := next(frames, None)):
                self._check_precedence(latents, frame)
                if frame.verified:
                    whole.append(frame)
                else:
                    self._awaited = frame.end + frame.missing
        except DamagedStreamError:
            if self._salvage:
                self._absorb(latents, whole)
            raise
        self._absorb(latents, whole)

    def _open(self) -> tuple[Header, Latents]:
        if self.header is None:
            header, self._position = read_header(self._buffer, self._limits)
            self._target.channel_count(header)
            self._latents = model_for(header, self._weights).blank(header)
            self.header = header
        if self._latents is None:
            raise CodecError("the decoder was interrupted inside a channel; feed the stream to a new one")
        return self.header, self._latents

    def _check_precedence(self, latents: Latents, frame: Frame) -> None:
        for earlier, later in latents.precedence:
            if later == frame.channel and earlier not in self._seen:
                raise DamagedStreamError(f"the stream is damaged: channel {later} comes before channel {earlier}")

    def _absorb(self, latents: Latents, frames: list[Frame]) -> None:
        if frames:
            self._latents = None  # a failure half-way leaves nothing that could be salvaged
            _decode_frames(latents, frames)
            self._latents = latents
            self._whole += len(frames)
            self._position = frames[-1].end


def _decode_frames(latents: Latents, frames: Sequence[Frame]) -> None:
    """Each lane goes through all the frames by itself, so it stays in one core's cache and waits for no other."""
    woven = [unweave(frame.payload, frame.payload_size, latents.lanes) for frame in frames]

    def decode_lane(lane: int) -> None:
        latents.code_run([frame.channel for frame in frames], lane, [lane_decoder(lanes[lane]) for lanes in woven])

    parallel_map(decode_lane, range(latents.lanes))


def decode(
    stream: Stream,
    k: int | None = None,
    *,
    weights: Weights = None,
    output: str = "pil",
    salvage: bool = False,
    limits: Limits = DEFAULT_LIMITS,
) -> Any:
    """Decode a stream, or any start of one that holds the header.

    A picture comes back as a PIL image, or with `output` as a "numpy" array or a "torch" tensor. `k` reads only the
    first k channels. Damage raises `DamagedStreamError`; with `salvage`, the channels before it are decoded instead.
    """
    check_output(output)
    decoder = Decoder(k=k, weights=weights, salvage=salvage, limits=limits)
    decoder.feed(as_bytes(stream, limits))
    data = decoder._synthesise(final=True)
    decoder._latents = None  # free them before the picture is copied
    return decoder._present(data, output)
