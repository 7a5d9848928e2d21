"""The weights file, which holds as data all that gives a stream its meaning. docs/format-image.md lists it."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load

from codec.compiled.dense import Layers
from codec.errors import CodecError
from codec.support.files import reporting
from codec_image.tensors import StoredLayer, integers, packed, shaped, stored_layers
from codec_image.wavelet.kernels import enhance, features, light, prior
from codec_image.wavelet.kernels.state import LIKELY, REFINE, STAGES, SWEEP, UNLIKELY, Rules
from codec_image.wavelet.masking import Masking

LEVELS = 7
ROLES = 3  # brightness and the two colour differences; grey, alpha and black take the first role
OWN, COLOURS, SIBLINGS = 0, (1, 2), (3, 4)  # the bands that a tap or a neighbour can lie in

PERCEPTUAL = "perceptual."
"""In a stream for the eye, a tensor with this prefix stands in for the one that lacks it."""

_FINGERPRINTED = ("transform.", "channels.", "prior.", "light.", "ending.")
_MAX_SYNTHESIS_WIDTH = 256
_MAX_BLOCK_SWEEPS = 4  # a block has at least five members, so together they fit a batch


class Weights:
    """The tensors of a weights file. Kernels check no bounds, so everything that they index by is checked here."""

    def __init__(self, tensors: Mapping[str, np.ndarray]) -> None:
        self.tensors = tensors
        self.lifting = self._integers("transform.lifting", (4,), -(1 << 15), 1 << 15)
        self.steps = self._integers("transform.steps", (LEVELS + 1, 4), 16, 1 << 13)
        self.groups = self._integers("channels.groups", (ROLES, LEVELS + 1), 0, 15)
        self.channels = self._integers("channels.stages", (None, 3), 0, STAGES - 1)
        self.taps, self.light_taps = self._taps("prior", features.TAPS), self._taps("light", light.LIGHT_TAPS)
        self.neighbours = self._integers("channels.neighbours", (ROLES, None, 4), (0, -2, -2, 0), (4, 2, 2, 255))
        self.energy = shaped(tensors, "ranking.energy", (LEVELS + 1, 4))
        self.visibility = shaped(tensors, "ranking.visibility", (LEVELS + 1,))
        self.independent = "channels.independent" in tensors and bool(
            self._integers("channels.independent", (1,), 0, 1)[0]
        )
        """Whether the channels of a group can be decoded without those of finer groups."""
        self.precedence = self._chains()
        self.rules, self.networks = self._rules()
        self.masking = Masking.of(tensors, (ROLES, LEVELS + 1))
        """Only weights for the eye have it."""
        self.synthesis = {level: layers for level in range(1, LEVELS) if (layers := self._synthesis(level))}

    @classmethod
    def read(cls, path: Path) -> "Weights":
        with reporting("read", path):
            data = path.read_bytes()
        try:
            return cls(load(data))
        except (SafetensorError, LookupError, ValueError) as error:
            raise CodecError(f"{path} does not hold weights of the model 'image': {error}") from error

    @property
    def fingerprint(self) -> bytes:
        """Covers what decides the latents, and so leaves the ranking and the synthesis free to improve."""
        digest = hashlib.sha256()
        for name in sorted(name for name in self.tensors if name.removeprefix(PERCEPTUAL).startswith(_FINGERPRINTED)):
            digest.update(name.encode() + self.tensors[name].astype("<i4").tobytes())
        return digest.digest()[:4]

    @cached_property
    def perceptual(self) -> "Weights | None":
        """The weights of streams for the eye, if the file has any. Most programs never need them."""
        shared = {name: tensor for name, tensor in self.tensors.items() if not name.startswith(PERCEPTUAL)}
        own = {name.removeprefix(PERCEPTUAL): tensor for name, tensor in self.tensors.items() if name not in shared}
        try:
            weights = Weights(shared | own) if own else None
            if weights and (not weights.masking or len(weights.channels) != len(self.channels)):
                raise ValueError("they need gains, and as many channels as the others")
        except (LookupError, ValueError) as error:
            raise CodecError(f"the model 'image' cannot use these weights' tensors for the eye: {error}") from error
        return weights

    @property
    def prior_hidden(self) -> list[int]:
        widths = [weight.shape[-1] for weight, _, _ in self.layers("prior")]
        return [widths[prior.FIRST_LAYER], *widths[prior.LATER_LAYERS : -1]]

    def layers(self, prefix: str) -> list[StoredLayer]:
        return stored_layers(self.tensors, prefix)

    def _integers(self, name: str, shape: tuple[int | None, ...], low: object, high: object) -> np.ndarray:
        return integers(self.tensors, name, shape, low, high)

    def _taps(self, prefix: str, count: int) -> np.ndarray:
        if f"{prefix}.taps" not in self.tensors and not self.layers(prefix):
            return np.zeros((4, count, 3), np.int64)
        return self._integers(f"{prefix}.taps", (4, count, 3), (0, -3, -5), (4, 3, 2))

    def _chains(self) -> list[tuple[int, int]]:
        """Each group's channels must take its stages in turn, from the first to the last."""
        pairs: list[tuple[int, int]] = []
        for group in sorted({*self.groups.flat, *self.channels[:, 0]}):
            chain = np.flatnonzero(self.channels[:, 0] == group).tolist()
            stages = [stage for _, first, last in self.channels[chain] for stage in range(first, last - 1, -1)]
            if stages != list(range(STAGES))[::-1]:
                raise ValueError(f"the channels of group {group} do not cover its stages")
            pairs += pairwise(chain)
        return pairs

    def _sweeps(self) -> np.ndarray:
        table = self._integers("channels.sweeps", (None, 5), (LIKELY, 0, 0, 1, 0), (REFINE, 64, 255, 15, 255))
        sweeps = np.ascontiguousarray(table).view(SWEEP)[:, 0].copy()
        flags, blocks = sweeps["flag"], sweeps["block"]
        known = np.isin(flags, (LIKELY, UNLIKELY, REFINE)) & np.isin(blocks, (0, 4, 8, 16, 32, 64))
        if not known.all() or blocks[flags != UNLIKELY].any() or np.count_nonzero(blocks) > _MAX_BLOCK_SWEEPS:
            raise ValueError("channels.sweeps has a sweep of an unknown kind, or too many of blocks")
        exhaustive = sweeps[(blocks == 0) & (sweeps["threshold"] == 0)]
        phases = {
            np.bitwise_or.reduce(exhaustive["phases"][exhaustive["flag"] == flag])
            for flag in (LIKELY, UNLIKELY, REFINE)
        }
        if phases != {15} or (flags[: (flags == LIKELY).sum()] != LIKELY).any():
            raise ValueError("channels.sweeps must take the likely latents first, and leave no latent out")
        return sweeps

    def _rules(self) -> tuple[Rules, np.ndarray]:
        sweeps, full, small = self._sweeps(), self._full_prior(), self._light_prior()
        if bool(full) == bool(small):
            raise ValueError("it must have either the full prior or the light one")
        networks = (full or small)[0].weight.shape[-3] - sweeps["networks"].max()
        likely = int((sweeps["flag"] == LIKELY).sum())
        waiting = np.select([np.arange(len(sweeps)) < likely, np.cumsum(sweeps["block"]) == 0], [8, 7], 3)
        rules = Rules(
            channels=self.channels,
            sweeps=sweeps,
            likely_sweeps=likely,
            waiting=np.append(waiting, 0),
            independent=self.independent,
            child_weight=int(self._integers("channels.child_weight", (1,), 0, 255)[0]),
            prior=packed(full, linear=(prior.FILTER_LAYER, prior.GATE_LAYER)),
            layers_per_network=len(full),
            light=packed(small, linear=(prior.FILTER_LAYER,)),
            layers_per_light_network=len(small),
            sigmoid=self._integers("prior.sigmoid", (2 * prior.LOGIT_LIMIT + 1,), 2, prior.TOTAL - 2),
            lifting=self.lifting,
        )
        return rules, self._integers("prior.networks", (ROLES, LEVELS + 1, 4), 0, networks - 1)

    def _full_prior(self) -> list[StoredLayer]:
        layers = self.layers("prior")
        types = [np.int16, *(layers[-1].weight.dtype for _ in layers[1:])]
        if layers and not _fit(layers, prior.layer_shapes(self.prior_hidden), prior.MAX_WIDTH, types):
            raise ValueError("the prior's layers do not fit together")
        return layers

    def _light_prior(self) -> list[StoredLayer]:
        layers = self.layers("light")
        shapes = light.light_shapes([layer.weight.shape[-1] for layer in layers[1:-1]], prior.OUTPUTS)
        if layers and not _fit(layers, shapes, light.LIGHT_WIDTH, [np.int16, *[np.int8] * len(layers)]):
            raise ValueError("the light prior's layers do not fit together")
        return layers

    def _synthesis(self, level: int) -> Layers | None:
        layers = self.layers(f"synthesis.{level}")
        widths = [enhance.FEATURES, *(layer.weight.shape[-1] for layer in layers[:-1]), enhance.OUTPUTS]
        shapes = [(9 * inputs, outputs) for inputs, outputs in pairwise(widths)]
        if layers and not (layers[0].weight.ndim == 2 and _fit(layers, shapes, _MAX_SYNTHESIS_WIDTH, [])):
            raise ValueError(f"the synthesis layers of level {level} do not fit together")
        return packed(layers) if layers else None


def _fit(
    layers: Sequence[StoredLayer], shapes: Sequence[tuple[int, int]], widest: int, types: Sequence[object]
) -> bool:
    """Whether the layers have these shapes in each of their networks, and the first of them these types."""
    networks = layers[0].weight.shape[:-2][:1]
    return (
        [layer.weight.shape for layer in layers] == [(*networks, *shape) for shape in shapes]
        and max(outputs for _, outputs in shapes) <= widest
        and all(layer.weight.dtype == kind for layer, kind in zip(layers, types, strict=False))
    )
