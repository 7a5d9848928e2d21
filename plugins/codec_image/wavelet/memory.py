"""How many bytes the model `image` allocates at most. The tests hold these figures to measured peaks."""

from codec.support.threads import thread_count

ENCODING, DECODING = 16, 12
"""Bytes a sample, the picture itself included."""

_PADDING = 48  # the gaps around the bands of all levels, which outweigh a thin picture itself
_TILE_PIXELS = 768 * 640
_SCRATCH = 12  # bytes for each sample of the tile that a thread is working on
_TABLES = 4 << 20


def memory(shape: tuple[int, ...], bytes_per_sample: int) -> int:
    height, width, components = shape
    padded = (height + _PADDING) * (width + _PADDING)
    in_progress = min(height * width, thread_count() * _TILE_PIXELS)
    return components * (padded * bytes_per_sample + in_progress * _SCRATCH) + _TABLES
