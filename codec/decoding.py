"""From a stream, whole or arriving, back to data."""

from contextlib import suppress
from typing import Any

from codec.errors import CodecError, CutHeaderError, DamagedStreamError
from codec.header import Header, read_header
from codec.limits import DEFAULT_LIMITS, Limits
from codec.model import Model
from codec.pictures.presenting import check_output
from codec.reception import Arrival, Reception
from codec.registry import ModelChoice, Weights
from codec.sources import TAIL, Source, Stream, opened
from codec.targets import Target
from codec.viewport import Box, Viewport


def decode(
    stream: Stream,
    k: int | None = None,
    *,
    reduce: int = 1,
    box: Box | None = None,
    model: ModelChoice | None = None,
    weights: Weights = None,
    output: str = "pil",
    salvage: bool = False,
    limits: Limits = DEFAULT_LIMITS,
) -> Any:
    """Decode a stream, or any start of one that holds the header.

    A picture comes back as a PIL image, or with `output` as a "numpy" array or a "torch" tensor. `k` takes only the
    first k channels. `reduce` (2, 4, 8, 16 or 32) divides each side and rounds up, and `box` (left, top, right, bottom,
    in full-size pixels) crops, both as in Pillow. A file is read only as far as the result needs.

    Damage raises `DamagedStreamError`; with `salvage`, the channels before it are decoded instead. A stream names its
    model, so `model` is needed only for a class that is not installed.
    """
    check_output(output)
    target, viewport = Target(k), Viewport(box, reduce)
    with opened(stream) as source:
        reception = Reception.admit(source.header(limits), target, viewport, model, weights, limits)
        data = reception.decode(source, salvage)
    return reception.present(data, output)


def synthesis(plugin: Model, header: Header, stream: bytes, start: int) -> Any:
    """What `plugin` makes of the frames that begin at `start`."""
    return Reception(plugin, header).decode(Source.within(stream, start))


class Decoder:
    """Decodes a stream as it arrives: `feed` it bytes, and ask for the best `picture` so far at any time.

    Each channel is entropy-decoded once, when its frame is whole and verified. `k`, `reduce` and `box` are those of
    `decode`. With `salvage`, a damaged frame ends the stream instead of raising, and `damage` keeps the error.
    """

    def __init__(
        self,
        *,
        k: int | None = None,
        reduce: int = 1,
        box: Box | None = None,
        model: ModelChoice | None = None,
        weights: Weights = None,
        salvage: bool = False,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        self.header: Header | None = None
        """None until the header has arrived."""
        self.damage: DamagedStreamError | None = None
        self.k = 0
        """How many channels are whole."""
        self._choices = Target(k), Viewport(box, reduce), model, weights
        self._salvage, self._limits = salvage, limits
        self._buffer = bytearray()  # after the header: the tail of what has been taken, and all that follows it
        self._awaited = 0  # the buffer's size once the frame that has begun to arrive is whole
        self._reception: Reception | None = None

    @property
    def ready(self) -> bool:
        """Whether there is a picture to ask for."""
        return self.header is not None

    @property
    def finished(self) -> bool:
        """Whether further bytes would change nothing, so that a download can stop."""
        return self.damage is not None or (self._reception is not None and self._reception.is_finished)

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
        data = self._best()
        return self._open().present(data, output)

    def data(self) -> Any:
        """The best result so far as the model gives it: for a picture, an array of height, width and components."""
        data = self._best()
        return self._open().padded(data)

    def _best(self) -> Any:
        self._raise_damage()
        reception = self._open()
        if len(self._buffer) < self._awaited:
            try:
                arrival = self._read(reception)
                if arrival.damage:
                    raise DamagedStreamError(arrival.damage)
                return reception.preview(arrival.cut)
            except DamagedStreamError:
                if not self._salvage:
                    raise
        return reception.preview([])

    def _raise_damage(self) -> None:
        if self.damage is not None and not (self._salvage and self._reception is not None):
            raise DamagedStreamError(*self.damage.args)

    def _advance(self) -> None:
        reception = self._open()
        # Reading a long frame anew for each small piece would take quadratic time.
        if len(self._buffer) < self._awaited:
            return
        whole, end, _, awaited, damage = self._read(reception)
        if whole and (self._salvage or not damage):
            self._reception = None  # a failure half-way leaves nothing that could be salvaged
            reception.take(whole)
            self._reception, self.k = reception, len(reception.seen)
            del self._buffer[: end - TAIL]
        if damage:
            raise DamagedStreamError(damage)
        self._awaited = awaited and awaited - end + TAIL
        if reception.is_finished:
            del self._buffer[TAIL:]

    def _read(self, reception: Reception) -> Arrival:
        return reception.read(Source.within(self._buffer, TAIL))

    def _open(self) -> Reception:
        if self.header is None:
            header, size = read_header(self._buffer, self._limits)
            self._reception = Reception.admit(header, *self._choices, self._limits, copies=2)
            self.header = header
            del self._buffer[: size - TAIL]
        if self._reception is None:
            raise CodecError("the decoder was interrupted inside a channel; feed the stream to a new one")
        return self._reception
