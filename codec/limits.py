"""Limits on what a source or a stream may ask us to allocate."""

from dataclasses import dataclass

from codec.errors import LimitError

_MEMORY_FOR_ANY_SIZE, _MEMORY_PER_PIXEL = 2 << 30, 144


@dataclass(frozen=True)
class Limits:
    """The most that one call accepts. Pass `limits=Limits(pixels=...)` to raise or lower one."""

    pixels: int = 1 << 28
    """Height times width, with any padding that the model gives a thin picture."""
    channels: int = 1024
    """Channels that a stream's model has."""
    metadata: int = 16 << 20
    """Bytes of ICC profile, EXIF and XMP together, once decompressed."""
    weights: int = 16 << 20
    """Bytes of a model's side information, which holds any embedded weights."""
    memory: int = 0
    """Bytes that the model expects to allocate. Left at 0, it becomes what the default model can need for a picture
    of `pixels`, so it rises and falls with that limit."""

    def __post_init__(self) -> None:
        if not self.memory:
            object.__setattr__(self, "memory", _MEMORY_FOR_ANY_SIZE + _MEMORY_PER_PIXEL * self.pixels)

    def check(self, name: str, amount: int) -> None:
        """Refuse `amount` if it is over the limit called `name`."""
        limit = getattr(self, name)
        if amount > limit:
            raise LimitError(f"{name}: {amount:,} is over the limit of {limit:,}; raise the {name} limit to allow it")


DEFAULT_LIMITS = Limits()
