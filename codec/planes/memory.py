"""What `MapLatents` allocate, for models to build their estimates on."""

from codec.support.threads import thread_count

_PER_SAMPLE = 6  # its level as int16, and as float32 in `known`
_PER_ERROR, _MOST_ERRORS = 2, 16  # the last channels' errors predict the next one
_TILE_SAMPLES = 1 << 18
_SCRATCH_PER_SAMPLE = 64
_TABLES = 4 << 20


def map_memory(channels: int, samples: int) -> int:
    """The most bytes that coding so many maps of `samples` each takes, with one call of `known`."""
    held = samples * (channels * _PER_SAMPLE + min(channels, _MOST_ERRORS) * _PER_ERROR)
    return held + min(samples, thread_count() * _TILE_SAMPLES) * _SCRATCH_PER_SAMPLE + _TABLES
