"""How many bytes the model `material` allocates at most. The tests hold these figures to measured peaks."""

from codec.planes.memory import map_memory

_NETWORK = 32 << 20  # unpacking the largest decoder that the format allows
_TRAINING = 192 << 20
_PER_TEXEL = 36  # one photograph as floats, while it is converted
_PER_SCORED_TEXEL, _MOST_SCORED_TEXELS = 256, 1 << 22
_MOST_WHOLE_TEXELS, _MOST_WHOLE_VALUES = 1 << 18, 1 << 28
_PER_WORKING_VALUE, _MOST_WORKING_VALUES = 24, 1 << 25  # blocks of the source, and the regression's targets


def decoding(texels: int, channels: int) -> int:
    return map_memory(channels, texels) + _NETWORK


def encoding(texels: int, directions: int, channels: int) -> int:
    """A fit holds a bounded sample of the capture, so most terms have a ceiling. It ends before the maps are coded."""
    whole = 4 * min(3 * directions * min(texels, _MOST_WHOLE_TEXELS), _MOST_WHOLE_VALUES)
    working = _PER_WORKING_VALUE * min(3 * directions * texels, _MOST_WORKING_VALUES)
    scores = _PER_SCORED_TEXEL * min(texels, _MOST_SCORED_TEXELS)
    fitting = whole + working + scores + _PER_TEXEL * texels
    return _TRAINING + texels * channels + max(fitting, decoding(texels, channels))
