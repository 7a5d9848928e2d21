"""The model contract, implemented once for every convolutional autoencoder."""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
import safetensors.torch
import torch
from torch import nn

from codec.adapter.networks import Networks
from codec.adapter.training import AutoencoderTrainee
from codec.errors import CodecError
from codec.header import Header
from codec.model import Analysis, Model, Request
from codec.planes import Binariser, MapLatents, Sign, estimate_sizes

_LARGEST_SETTING = 1024


class Autoencoder(Model):
    """A subclass gives `build`. It gets any size and kind of picture, ranking, entropy coding and training.

    The encoder takes colour pictures (batch, 3, height, width) from 0 to 1, and gives latents (batch, channels,
    height / stride, width / stride) from -1 to 1. The decoder goes back. Both must be fully convolutional.
    """

    architecture: ClassVar[Mapping[str, int]] = {"channels": 32}
    """The arguments of `build` when training from scratch. A weights file remembers its own."""

    presets: ClassVar[Mapping[str, Mapping[str, int]]] = {}
    """Other architectures, for `--set preset=NAME`."""

    binariser: ClassVar[Binariser] = Sign()

    @staticmethod
    @abstractmethod
    def build(*args: int, **architecture: int) -> tuple[nn.Module, nn.Module]:
        """An untrained encoder and decoder, with `channels` latent channels between them."""

    def __init__(self, weights: Path | None = None) -> None:
        super().__init__(weights)
        if weights is None:
            raise CodecError("this model comes without weights; make some with `codec train`, and name their file")
        architecture, encoder, decoder = self.load(weights)
        self.networks = Networks(encoder, decoder, architecture["channels"])
        digest = hashlib.sha256(bytes([self.binariser.bits]))  # a decoder may improve without changing what bits mean
        digest.update(b"".join(tensor.numpy().tobytes() for _, tensor in sorted(encoder.state_dict().items())))
        self.fingerprint = digest.digest()[:4]

    def analyse(self, source: np.ndarray, request: Request) -> Analysis:
        maps = self.binariser.to_integers(self.networks.encode(source))
        latents = self._latents(source.shape, source.dtype, maps)
        if callable(request.metric):
            return Analysis(source.shape, latents, estimate_sizes(maps))
        values = self.networks.values(source, maps, self.binariser)
        return Analysis(source.shape, latents, estimate_sizes(maps), values.tolist())

    def blank(self, header: Header) -> MapLatents:
        if header.channels != self.networks.channels:
            raise CodecError(f"the stream has {header.channels} channels, but its model has {self.networks.channels}")
        return self._latents(header.shape, np.dtype(f"uint{header.depth}"), None)

    def _latents(self, shape: tuple[int, ...], dtype: np.dtype, maps: np.ndarray | None) -> MapLatents:
        synthesise = partial(self.networks.decode, binariser=self.binariser, shape=shape, dtype=dtype)
        return MapLatents(self.networks.latent_shape(shape), self.binariser.bits, synthesise, maps)

    @classmethod
    def export(cls, encoder: nn.Module, decoder: nn.Module, **architecture: int) -> bytes:
        """The weights file for networks that `build(**architecture)` made, wherever they were trained."""
        state = nn.ModuleDict({"encoder": encoder, "decoder": decoder}).state_dict()
        tensors = {name: tensor.cpu().clone(memory_format=torch.contiguous_format) for name, tensor in state.items()}
        return safetensors.torch.save(tensors, {"architecture": json.dumps({**cls.architecture, **architecture})})

    @classmethod
    def load(cls, weights: Path) -> tuple[dict[str, int], nn.Module, nn.Module]:
        """The architecture, encoder and decoder in a weights file."""

        def build() -> nn.ModuleDict:
            return nn.ModuleDict(dict(zip(("encoder", "decoder"), cls.build(**architecture), strict=True)))

        try:
            with safetensors.safe_open(weights, "pt") as file:
                architecture = cls._checked(json.loads((file.metadata() or {})["architecture"]))
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is not iterable)
            with torch.device("meta"):  # the file must hold what it claims before that is allocated
                shapes = {name: tensor.shape for name, tensor in build().state_dict().items()}
            if shapes != {name: tensor.shape for name, tensor in tensors.items()}:
                raise ValueError("its tensors do not fit the networks")
            if not all(tensor.isfinite().all() for tensor in tensors.values()):
                raise ValueError("it holds NaN or infinity")
        except (safetensors.SafetensorError, OSError, LookupError, TypeError, ValueError, CodecError) as error:
            raise CodecError(f"{weights} is not a weights file of {cls.__name__}: {error}") from error
        with torch.random.fork_rng(devices=()):
            pair = build()
        pair.load_state_dict(tensors)
        return architecture, pair["encoder"], pair["decoder"]

    @classmethod
    def _checked(cls, architecture: dict[str, int]) -> dict[str, int]:
        if not isinstance(architecture, dict) or architecture.keys() != cls.architecture.keys():
            raise CodecError(f"the architecture must set {', '.join(cls.architecture)}")
        for name, number in architecture.items():
            if type(number) is not int or not 1 <= number <= _LARGEST_SETTING:
                raise CodecError(f"{name} must be a whole number from 1 to {_LARGEST_SETTING}, not {number!r}")
        return architecture

    @classmethod
    def trainee(cls, pictures: Sequence[Path], start: Path | None, settings: Mapping[str, str]) -> AutoencoderTrainee:
        """The settings are `preset`, those of the architecture, and those of `AutoencoderTrainee`."""
        chosen = dict(settings)
        if unknown := sorted(chosen.keys() - {"preset", *cls.architecture, *AutoencoderTrainee.settings}):
            known = ", ".join(["preset", *cls.architecture, *AutoencoderTrainee.settings])
            raise CodecError(f"training has no setting {unknown[0]!r}; its settings are: {known}")
        preset = chosen.pop("preset", None)
        if preset is not None and preset not in cls.presets:
            raise CodecError(f"there is no preset {preset!r}; there are: {', '.join(cls.presets) or 'none'}")
        numbers = {name: _number(name, text) for name, text in chosen.items()}
        wanted = dict(cls.presets[preset]) if preset else {}
        wanted |= {name: numbers.pop(name) for name in cls.architecture if name in numbers}  # type: ignore[misc]
        if start is None:
            architecture = cls._checked({**cls.architecture, **wanted})
            encoder, decoder = cls.build(**architecture)
        else:
            architecture, encoder, decoder = cls.load(start)
            if architecture | wanted != architecture:
                raise CodecError(f"{start.name} has the architecture {architecture}; train from scratch to change it")
        return AutoencoderTrainee(encoder, decoder, cls.binariser, pictures, architecture, cls.export, **numbers)


def _number(name: str, text: str) -> float:
    kind = AutoencoderTrainee.settings.get(name, int)
    try:
        if 0 < (number := kind(text)) < float("inf"):
            return number
    except ValueError:
        pass
    raise CodecError(f"{name} must be a positive {'whole ' * (kind is int)}number, not {text!r}")
