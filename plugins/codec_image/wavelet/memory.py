"""How many bytes the model `image` allocates at most. The tests hold these figures to measured peaks."""

from codec.support.threads import thread_count

_PER_SAMPLE = 13  # the latents with their contexts, and one level of the transform
_PER_PIXEL = 14  # the picture on its way in or out, which may pass through floats
_PADDING = 48  # the gaps around the bands of all levels, which outweigh a thin picture itself
_TILE_PIXELS = 768 * 640
_SCRATCH = 12  # for each sample of the tile that a thread is working on
_TABLES = 4 << 20


def peak_memory(shape: tuple[int, ...]) -> int:
    """Encoding and decoding need about the same."""
    height, width, components = shape
    padded = (height + _PADDING) * (width + _PADDING)
    in_progress = min(height * width, thread_count() * _TILE_PIXELS)
    return components * (padded * _PER_SAMPLE + in_progress * _SCRATCH) + height * width * _PER_PIXEL + _TABLES
