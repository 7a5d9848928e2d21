"""Limits on what a source or a stream may ask us to allocate."""

from dataclasses import dataclass

from codec.errors import LimitError


@dataclass(frozen=True)
class Limits:
    """The most that one call accepts. Pass `limits=Limits(pixels=...)` to raise or lower one."""

    pixels: int = 1 << 28
    """Height times width."""
    channels: int = 1024
    """Channels that a stream's model has."""
    metadata: int = 16 << 20
    """Bytes of ICC profile, EXIF and XMP together, once decompressed."""
    weights: int = 16 << 20
    """Bytes of a model's side information, which holds any embedded weights."""
    memory: int = 24 << 30
    """Bytes that a model expects to allocate. The default admits any picture of `pixels` for the default model."""

    def check(self, name: str, amount: int) -> None:
        """Refuse `amount` if it is over the limit called `name`."""
        limit = getattr(self, name)
        if amount > limit:
            raise LimitError(f"{name}: {amount:,} is over the limit of {limit:,}; raise the {name} limit to allow it")


DEFAULT_LIMITS = Limits()
