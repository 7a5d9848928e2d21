"""Makes a picture model of an encoder and a decoder. docs/plugins.md builds one step by step."""

from codec.adapter.model import Autoencoder
from codec.planes import BitPlanes, Sign

__all__ = ["Autoencoder", "BitPlanes", "Sign"]
