"""The paper's image network: the compressive autoencoder of Theis et al. (2017), with binary latents."""

from pathlib import Path
from types import MappingProxyType

from torch import Tensor, nn

from codec.adapter import Autoencoder, Sign


class Residual(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(_conv(width, width, 3), _leaky(), _conv(width, width, 3))

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


class Affine(nn.Module):
    """Goes between pictures, which run from 0 to 1, and the networks' own range around 0."""

    def __init__(self, scale: float, shift: float) -> None:
        super().__init__()
        self.scale, self.shift = scale, shift

    def forward(self, values: Tensor) -> Tensor:
        return values * self.scale + self.shift


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2)


def _leaky() -> nn.Module:
    return nn.LeakyReLU(inplace=True)


class CaeModel(Autoencoder):
    """One bit a channel for every 4 by 4 pixels."""

    architecture = MappingProxyType({"channels": 32, "width": 32, "depth": 1, "finish": 16})
    presets = MappingProxyType({"paper": {"channels": 32, "width": 128, "depth": 3, "finish": 256}})
    binariser = Sign()
    bundled_weights = (Path(__file__).parents[1] / "weights" / "cae-1.safetensors",)

    @staticmethod
    def build(channels: int, width: int, depth: int, finish: int) -> tuple[nn.Module, nn.Module]:
        """Each network has `depth` residual blocks of `width` features. `finish` features reach full resolution."""
        half = (width + 1) // 2
        encoder = nn.Sequential(
            *(Affine(4, -2), _conv(3, half, 5, stride=2), _leaky(), _conv(half, width, 5, stride=2), _leaky()),
            *(Residual(width) for _ in range(depth)),
            *(_conv(width, channels, 5), nn.Tanh()),
        )
        decoder = nn.Sequential(
            *(_conv(channels, 64, 3), _leaky(), nn.ConvTranspose2d(64, width, 2, stride=2)),
            *(Residual(width) for _ in range(depth)),
            *(_conv(width, 32, 3), _leaky(), nn.ConvTranspose2d(32, finish, 2, stride=2)),
            *(_conv(finish, 16, 3), _leaky(), _conv(16, 3, 3), nn.Tanh()),
            Affine(0.625, 0.5),  # black and white lie short of where the tanh saturates
        )
        return encoder, decoder
