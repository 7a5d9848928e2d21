"""The model contract, implemented once for every convolutional autoencoder."""

import hashlib
import json
import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import nn

from codec.adapter.networks import Networks
from codec.adapter.training import AutoencoderTrainee, tier_precedence
from codec.errors import CodecError
from codec.header import Header
from codec.model import Analysis, Model, Request
from codec.planes import Binariser, MapLatents, Sign, estimate_sizes
from codec.shapley.ranking import check_count

_LARGEST_SETTING = 1024
_ROUNDING_BYTES = 8  # for each latent, while it goes from a float to a level
_RANKING = 64 << 20  # bytes; the crops that are ranked are the same for any size of picture


class Saved(NamedTuple):
    """What a weights file holds."""

    encoder: nn.Module
    decoder: nn.Module
    architecture: dict[str, int]
    tier: int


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

    tier: ClassVar[int] = 4
    """Training teaches the decoder to do without its last channels, in tiers of this many. Streams then keep the tiers
    in order, and rank within each. With 0, as in the paper, training uses all channels and ranking is free."""

    @staticmethod
    @abstractmethod
    def build(*args: Any, **architecture: Any) -> tuple[nn.Module, nn.Module]:
        """An untrained encoder and decoder, with `channels` latent channels between them."""

    def __init__(self, weights: Path | None = None) -> None:
        super().__init__(weights)
        if weights is None:
            raise CodecError("this model comes without weights; make some with `codec train`, and name their file")
        encoder, decoder, architecture, tier = self.load(weights)
        self.networks = Networks(encoder, decoder, architecture["channels"])
        self.precedence = tier_precedence(architecture["channels"], tier)
        digest = hashlib.sha256(f"{self.binariser.bits} {tier}".encode())  # a decoder may improve freely
        digest.update(b"".join(tensor.numpy().tobytes() for _, tensor in sorted(encoder.state_dict().items())))
        self.fingerprint = digest.digest()[:4]

    def analyse(self, source: np.ndarray, request: Request) -> Analysis:
        maps = self.binariser.to_integers(self.networks.encode(source))
        latents = self._latents(source.shape, source.dtype, maps)
        if callable(request.metric):
            return Analysis(source.shape, latents, estimate_sizes(maps))
        values = self.networks.values(source, maps, self.binariser, self.precedence)
        return Analysis(source.shape, latents, estimate_sizes(maps), values.tolist())

    def blank(self, header: Header) -> MapLatents:
        if header.channels != self.networks.channels:
            raise CodecError(f"the stream has {header.channels} channels, but its model has {self.networks.channels}")
        return self._latents(header.shape, np.dtype(f"uint{header.depth}"), None)

    def decoding_memory(self, header: Header) -> int:
        return self.networks.memory(header.shape, encoding=False)

    def encoding_memory(self, shape: tuple[int, ...]) -> int:
        rounding = _ROUNDING_BYTES * math.prod(self.networks.latent_shape(shape))
        return self.networks.memory(shape, encoding=True) + max(rounding, _RANKING)

    def padded_pixels(self, shape: tuple[int, ...]) -> int:
        return math.prod(self.networks.padded(shape))

    def _latents(self, shape: tuple[int, ...], dtype: np.dtype, maps: np.ndarray | None) -> MapLatents:
        synthesise = partial(self.networks.decode, binariser=self.binariser, shape=shape, dtype=dtype)
        latents = MapLatents(self.networks.latent_shape(shape), self.binariser.bits, synthesise, maps)
        latents.precedence = self.precedence
        return latents

    @classmethod
    def export(cls, encoder: nn.Module, decoder: nn.Module, *, tier: int = 0, **architecture: int) -> bytes:
        """The weights file for networks that `build(**architecture)` made, wherever they were trained."""
        state = _joined(encoder, decoder).state_dict()
        tensors = {name: tensor.cpu().clone(memory_format=torch.contiguous_format) for name, tensor in state.items()}
        architecture = cls._checked({**cls.architecture, **architecture})
        cls._check_fit(tensors, architecture)
        description = {"architecture": architecture, "tier": tier}
        return safetensors.torch.save(tensors, {"autoencoder": json.dumps(description)})

    @classmethod
    def load(cls, weights: Path) -> Saved:
        try:
            with safetensors.safe_open(weights, "pt") as file:
                if "autoencoder" not in (file.metadata() or {}):
                    raise ValueError("it describes no autoencoder")
                description = json.loads(file.metadata()["autoencoder"])
                architecture, tier = cls._checked(description["architecture"]), description["tier"]
                check_count("tier", tier, 0, _LARGEST_SETTING)
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is not iterable)
            cls._check_fit(tensors, architecture)
            if not all(tensor.isfinite().all() for tensor in tensors.values()):
                raise ValueError("it holds NaN or infinity")
        except (safetensors.SafetensorError, OSError, LookupError, TypeError, ValueError, CodecError) as error:
            raise CodecError(f"{weights} is not a weights file of {cls.__name__}: {error}") from error
        with torch.random.fork_rng(devices=()):
            pair = _joined(*cls.build(**architecture))
        pair.load_state_dict(tensors)
        return Saved(pair["encoder"], pair["decoder"], architecture, tier)

    @classmethod
    def _check_fit(cls, tensors: Mapping[str, torch.Tensor], architecture: dict[str, int]) -> None:
        with torch.device("meta"):  # a file must hold what it claims before that is allocated
            shapes = {name: tensor.shape for name, tensor in _joined(*cls.build(**architecture)).state_dict().items()}
        if shapes != {name: tensor.shape for name, tensor in tensors.items()}:
            raise CodecError(f"the tensors do not fit the networks that `build` makes for {architecture}")

    @classmethod
    def _checked(cls, architecture: dict[str, int]) -> dict[str, int]:
        if not isinstance(architecture, dict) or architecture.keys() != cls.architecture.keys():
            raise CodecError(f"the architecture must set {', '.join(cls.architecture)}")
        for name, number in architecture.items():
            check_count(name, number, 1, _LARGEST_SETTING)
        return architecture

    @classmethod
    def trainee(cls, pictures: Sequence[Path], start: Path | None, settings: Mapping[str, str]) -> AutoencoderTrainee:
        """The settings are `preset`, `tier`, those of the architecture, and those of `AutoencoderTrainee`."""
        chosen, known = dict(settings), ["preset", "tier", *cls.architecture, *AutoencoderTrainee.settings]
        if unknown := sorted(chosen.keys() - known):
            raise CodecError(f"training has no setting {unknown[0]!r}; its settings are: {', '.join(known)}")
        preset = chosen.pop("preset", None)
        if preset is not None and preset not in cls.presets:
            raise CodecError(f"there is no preset {preset!r}; there are: {', '.join(cls.presets) or 'none'}")
        numbers = {name: _number(name, text) for name, text in chosen.items()}
        tier = numbers.pop("tier", cls.tier)
        check_count("tier", tier, 0, _LARGEST_SETTING)
        wanted = dict(cls.presets[preset]) if preset else {}
        wanted |= {name: numbers.pop(name) for name in cls.architecture if name in numbers}
        if start is None:
            architecture = cls._checked({**cls.architecture, **wanted})
            encoder, decoder = cls.build(**architecture)
        else:
            encoder, decoder, architecture, _ = cls.load(start)
            if architecture | wanted != architecture:
                raise CodecError(f"{start.name} has the architecture {architecture}; train from scratch to change it")
        return AutoencoderTrainee(encoder, decoder, cls.binariser, pictures, architecture, cls.export, tier, **numbers)


def _joined(encoder: nn.Module, decoder: nn.Module) -> nn.ModuleDict:
    return nn.ModuleDict({"encoder": encoder, "decoder": decoder})


def _number(name: str, text: str) -> Any:
    kind = AutoencoderTrainee.settings.get(name, int)
    try:
        if 0 < (number := kind(text)) < float("inf") or name == "tier":
            return number
    except ValueError:
        pass
    raise CodecError(f"{name} must be a positive {'whole ' * (kind is int)}number, not {text!r}")
