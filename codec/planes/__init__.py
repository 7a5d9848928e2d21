"""Channels that are maps of small integers, for models with no prior of their own.

`Sign` and `BitPlanes` turn real-valued latents into such maps, and `MapLatents` codes them with an adaptive context
model. docs/format-planes.md defines the model.
"""

from codec.planes.binarisers import Binariser, BitPlanes, Sign
from codec.planes.latents import MapLatents, estimate_sizes

__all__ = ["Binariser", "BitPlanes", "MapLatents", "Sign", "estimate_sizes"]
