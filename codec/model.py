"""The contract between the core and a model.

A model turns data into *channels* of symbols, and turns any set of channels back into data. The core ranks the
channels, entropy-codes them and frames them; a model never touches the stream's bytes.

    Model.analyse(source) -> Analysis     the encoder's side: every symbol, and what each channel is worth
    Model.blank(header)   -> Latents      the decoder's side: nothing known yet
    Latents.code(...)                     one traversal of a channel, the same for both sides
    Latents.synthesise()                  the data, from the channels coded so far

Two models that share a name and a fingerprint promise to read each other's streams. Most autoencoders need none of
this: `codec.adapter` implements it from an encoder and a decoder.
"""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

from codec.errors import CodecError
from codec.limits import DEFAULT_LIMITS, Limits

if TYPE_CHECKING:
    from numpy import ndarray

    from codec.header import Header
    from codec.training.trainee import Trainee

Metric = str | Callable[[Any, Any], float]
"""A metric's name, or a function of (original, decoded) that is lower when the two are closer."""

Precedence = Sequence[tuple[int, int]]
"""Pairs (earlier, later): channel `later` means nothing until channel `earlier` is known."""

Corners = tuple[int, int, int, int]
"""Left, top, right and bottom."""

_BYTES_PER_SAMPLE = 16  # assumed of a model that gives no estimate


class Coder(Protocol):
    """The core's entropy coder, as a model sees it. It works in whichever direction the caller is going."""

    def code(self, frequencies: ndarray, symbols: ndarray | None) -> ndarray:
        """Code a batch of symbols and return them as int32.

        `frequencies` is the prior: positive integers, a row for each symbol and a column for each value that it can
        take (two for a bit). A row sums to at most 65,536. It must come from integer arithmetic on symbols that were
        coded before, so that every machine computes the same.

        An encoder passes the `symbols`; a decoder passes None. Where the stream was cut, fewer symbols come back than
        there are rows: keep those and return from the traversal.
        """


class View(NamedTuple):
    """A box that lies inside a picture, in full-size pixels, with one result for each `reduce` by `reduce` of them.

    These cells start at the box's corner, and its far edges may cut the last ones short.
    """

    left: int
    top: int
    right: int
    bottom: int
    reduce: int = 1

    @property
    def box(self) -> Corners:
        return self[:4]

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width of the result."""
        return -((self.top - self.bottom) // self.reduce), -((self.left - self.right) // self.reduce)


class Latents(ABC):
    """What is known of one piece of data. An encoder's latents also hold the symbols that are still to be coded."""

    lanes: int = 1
    """Parts of every channel that share no state, such as tiles. The core codes them on separate threads."""

    precedence: Precedence = ()

    joins: Collection[int] = ()
    """Channels that need every lane of the channels before them. The core lets those finish, and then calls `join`."""

    view: View | None = None
    """What the synthesis of narrowed latents shows. None is the whole picture."""

    def lanes_of(self, channel: int) -> int:
        """Override this if the number of lanes changes, which it may do at a join. The header alone decides it."""
        return self.lanes

    def narrow(self, view: View) -> None:  # noqa: B027
        """Told to a picture's blank latents when only `view` is wanted. Override this to skip work and memory.

        Then set `self.view`, either to `view` or to a box at full size that holds it, and synthesise only that. The
        core crops and reduces the rest of the way.
        """

    def needed_lanes(self, channel: int) -> Collection[int]:
        """The lanes of `channel` that the view needs. The core codes no others, and with none it skips the frame."""
        return range(self.lanes_of(channel))

    def shows(self, channel: int) -> bool:
        """Whether `channel` visibly changes the view. Reading stops after the last channel that does.

        A channel that does not, but has needed lanes, is decoded only for the sake of a later one that does. This and
        `needed_lanes` are asked before anything is coded, so the header and the view alone decide them.
        """
        return bool(self.needed_lanes(channel))

    def join(self, channel: int) -> None:  # noqa: B027
        """Work out, from all the lanes so far, what the lanes of `channel` share."""

    @abstractmethod
    def code(self, channel: int, lane: int, coder: Coder) -> None:
        """Pass one lane of one channel through `coder`, a batch at a time, and remember what comes back."""

    def code_run(self, channels: Sequence[int], lane: int, coders: Sequence[Coder]) -> None:
        """`code` several channels of one lane in turn, each with its own coder. Compiled models make it one call."""
        for channel, coder in zip(channels, coders, strict=True):
            self.code(channel, lane, coder)

    @abstractmethod
    def synthesise(self) -> Any:
        """The best data for what is known. For a picture, an array of the header's shape and depth."""

    def finish(self) -> Any:
        """`synthesise` for the last time. Override this to free the latents on the way."""
        return self.synthesise()

    def reveal(self, channel: int) -> None:
        """Make a channel of an encoder's latents known without coding it. Override this to skip the prior."""
        if channel in self.joins:
            self.join(channel)
        for lane in range(self.lanes_of(channel)):
            self.code(channel, lane, _Echo())

    def copy(self) -> Self:
        """Latents that go on independently of these. Override this to share what never changes, such as weights."""
        return copy.deepcopy(self)


class _Echo:
    def code(self, frequencies: ndarray, symbols: ndarray | None) -> ndarray:
        assert symbols is not None, "only an encoder's latents can be revealed"
        return symbols


@dataclass(frozen=True)
class Request:
    """What the caller of `encode` asked for."""

    metric: Metric = "mse"
    k: int | None = None
    """Set only for a fitted model: other models' channels must not depend on k."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Further keyword arguments of `encode`, each named in `Model.settings`."""
    limits: Limits = DEFAULT_LIMITS
    progress: bool = False
    has_alpha: bool = False
    """Whether a picture's last component is alpha."""
    has_display_colours: bool = False
    """With the metric "perceptual": whether a picture's other components are grey or RGB as a screen shows them."""
    importance: Any = None
    """For a model that `takes_importance`. With a picture, it is a float from 0 to 1 for each pixel, or None."""


@dataclass(frozen=True)
class Analysis:
    """A source as an encoder sees it."""

    shape: tuple[int, ...]
    """Height, width and colours of the data."""
    latents: Latents
    """Every symbol, none of them coded yet."""
    sizes: Sequence[float]
    """Estimated bytes of each channel."""
    values: Sequence[float] | None = None
    """Shapley value of each channel under the requested metric. For pictures, None lets the core sample them."""
    side: bytes = b""
    """Whatever else the decoder needs. It travels in the header."""
    psnr: Callable[[Any], float] | None = None
    """Quality of decoded data, for the `psnr` target. The core measures pictures itself."""
    closing: int = 0
    """How many of the last channels only make the result exact. The core gives them no value when it samples a metric,
    which may be infinite for an exact result."""


class Model(ABC):
    """A compression model. Pass a subclass as `model=`, or register it in the entry-point group `codec.models`."""

    takes_pictures: ClassVar[bool] = True
    """If so, the core reads the source, and `analyse` gets a uint8 or uint16 array of height, width and 1 to 4
    components: grey, grey and alpha, colour, or colour and a fourth (alpha or black). If not, it gets the source."""

    takes_importance: ClassVar[bool] = False
    """Whether `analyse` heeds `Request.importance`. The core refuses a mask for any other model."""

    fitted: ClassVar[bool] = False
    """Whether the model fits itself to each source. Then k steers the fit, and only `truncate` gives prefixes."""

    settings: ClassVar[Mapping[str, Callable[[str], Any]]] = {}
    """Extra keyword arguments that `encode` accepts, each with the function that parses it from a command line."""

    metrics: ClassVar[Sequence[str]] = ("mse",)
    """Names of the metrics that `analyse` can rank by. Where it gives no values, the core samples squared error."""

    bundled_weights: ClassVar[Sequence[Path]] = ()
    """Weights files, newest first. The first encodes; a stream is decoded by the one with its fingerprint."""

    preset_weights: ClassVar[Mapping[str, Path]] = {}
    """Those of the bundled weights that `encode(preset=...)` can name."""

    exact: bool = False
    """Whether all the channels together give back every sample of a picture. If so, `analyse` gets the true samples,
    which may be integers or floats of any width, and the synthesis has their type at every cut."""

    fingerprint: bytes = b""
    """A few bytes that change whenever the same stream would mean other latents."""

    def __init__(self, weights: Path | None = None) -> None:
        """Load `weights`. One instance serves many calls and threads at once, so it must not change afterwards."""
        self.weights_path = weights

    @abstractmethod
    def analyse(self, source: Any, request: Request) -> Analysis:
        """Turn a source into channels."""

    @abstractmethod
    def blank(self, header: Header) -> Latents:
        """Latents with no channel known. The header may be hostile: raise `CodecError` for what makes no sense."""

    def decoding_memory(self, header: Header) -> int:
        """The most bytes that `blank`, every channel and `finish` take together, padding included.

        The core holds this to `Limits.memory` before it calls `blank`. The header may be hostile, so allocate nothing.
        """
        return _BYTES_PER_SAMPLE * math.prod(header.shape)

    def viewing_memory(self, header: Header, view: View) -> int:
        """The same for latents that are narrowed to `view`."""
        return self.decoding_memory(header)

    def encoding_memory(self, shape: tuple[int, ...]) -> int:
        """The same for analysing and coding a picture, which the core checks before it calls `analyse`.

        A model for other data checks its own estimate in `analyse`, with `request.limits.check("memory", size)`.
        """
        return _BYTES_PER_SAMPLE * math.prod(shape)

    def padded_pixels(self, shape: tuple[int, ...]) -> int:
        """What counts against `Limits.pixels`. Override this if a thin picture takes as long as a wider one."""
        return math.prod(shape[:2])

    @classmethod
    def trainee(cls, pictures: Sequence[Path], start: Path | None, settings: Mapping[str, str]) -> Trainee:
        """What `codec train` optimises, beginning at the weights `start` or, given None, from scratch."""
        raise CodecError("this model cannot be trained")
