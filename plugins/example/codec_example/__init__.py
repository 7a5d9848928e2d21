"""A picture model for shapley-codec."""

from pathlib import Path
from typing import ClassVar

from torch import nn

from codec.adapter import Autoencoder, BitPlanes


class ExampleModel(Autoencoder):
    """Five bits a channel for every 8 by 8 pixels."""

    architecture: ClassVar = {"channels": 24}
    binariser = BitPlanes(5)
    bundled_weights = (Path(__file__).with_name("example-1.safetensors"),)

    @staticmethod
    def build(channels: int) -> tuple[nn.Module, nn.Module]:
        encoder = nn.Sequential(
            nn.Conv2d(3, 32, 8, stride=4, padding=2, padding_mode="replicate"),
            nn.GELU(),
            nn.Conv2d(32, channels, 4, stride=2, padding=1),
            nn.Tanh(),
        )
        decoder = nn.Sequential(
            nn.ConvTranspose2d(channels, 32, 4, stride=2, padding=1),
            nn.GELU(),
            nn.Conv2d(32, 3 * 4 * 4, 3, padding=1),
            nn.PixelShuffle(4),
        )
        return encoder, decoder
