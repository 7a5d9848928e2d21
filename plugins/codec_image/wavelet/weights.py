"""The weights file, which holds as data all that gives a stream its meaning. docs/format-image.md lists it."""

import hashlib
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load

from codec.compiled.dense import Layer, Layers, pack_layers
from codec.errors import CodecError
from codec.support.files import reporting
from codec_image.wavelet.kernels import enhance, features, prior
from codec_image.wavelet.kernels.state import LIKELY, REFINE, STAGES, SWEEP, UNLIKELY, Rules

LEVELS = 7
ROLES = 3  # brightness and the two colour differences; grey, alpha and black take the first role
OWN, COLOURS, SIBLINGS = 0, (1, 2), (3, 4)  # the bands that a tap or a neighbour can lie in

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
        self.taps = self._integers("prior.taps", (4, features.TAPS, 3), (0, -3, -5), (4, 3, 2))
        self.neighbours = self._integers("channels.neighbours", (ROLES, None, 4), (0, -2, -2, 0), (4, 2, 2, 255))
        self.energy = self._tensor("ranking.energy", (LEVELS + 1, 4))
        self.visibility = self._tensor("ranking.visibility", (LEVELS + 1,))
        self.independent = "channels.independent" in tensors and bool(
            self._integers("channels.independent", (1,), 0, 1)[0]
        )
        """Whether the channels of a group can be decoded without those of finer groups."""
        self.precedence = self._chains()
        self.rules, self.networks = self._rules()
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
        for name in sorted(name for name in self.tensors if name.startswith(_FINGERPRINTED)):
            digest.update(name.encode() + self.tensors[name].astype("<i4").tobytes())
        return digest.digest()[:4]

    @property
    def prior_hidden(self) -> list[int]:
        widths = [weight.shape[-1] for weight, _, _ in self.layers("prior")]
        return [widths[prior.FIRST_LAYER], *widths[prior.LATER_LAYERS : -1]]

    def layers(self, prefix: str) -> list[tuple[np.ndarray, np.ndarray, int]]:
        """Weight, bias and shift of each layer of a network."""
        shifts = self._integers(f"{prefix}.shifts", (None,), 0, 24)
        weights = [self.tensors[f"{prefix}.{depth}.weight"] for depth in range(len(shifts))]
        biases = [self.tensors[f"{prefix}.{depth}.bias"] for depth in range(len(shifts))]
        for weight, bias in zip(weights, biases, strict=True):
            fits = weight.ndim >= 2 and bias.shape == (*weight.shape[:-2], weight.shape[-1]) and weight.size
            if not fits or weight.shape[-1] % 16 or (weight.dtype, bias.dtype) != (np.int16, np.int32):
                raise ValueError(f"a layer of {prefix} has the wrong shape or type")
        return list(zip(weights, biases, map(int, shifts), strict=True))

    def _tensor(self, name: str, shape: tuple[int | None, ...]) -> np.ndarray:
        if name not in self.tensors:
            raise ValueError(f"it has no tensor {name}")
        tensor = self.tensors[name]
        sizes = zip(shape, tensor.shape, strict=False)
        if tensor.ndim != len(shape) or not tensor.size or any(want not in (None, size) for want, size in sizes):
            raise ValueError(f"{name} has the shape {tensor.shape}")
        return tensor

    def _integers(self, name: str, shape: tuple[int | None, ...], low: object, high: object) -> np.ndarray:
        tensor = self._tensor(name, shape)
        if tensor.dtype != np.int32 or (tensor < low).any() or (tensor > high).any():
            raise ValueError(f"{name} is out of range")
        return tensor.astype(np.int64)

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
        sweeps = self._sweeps()
        layers = self.layers("prior")
        count = len(layers[0][0])
        sizes = [weight.shape for weight, _, _ in layers]
        hidden = self.prior_hidden
        if sizes != [(count, *shape) for shape in prior.layer_shapes(hidden)] or max(hidden) > prior.MAX_WIDTH:
            raise ValueError("the prior's layers do not fit together")
        linear = (prior.FILTER_LAYER, prior.GATE_LAYER, len(layers) - 1)
        packed = pack_layers(
            [
                Layer(weight[network], bias[network], shift, depth not in linear)
                for network in range(count)
                for depth, (weight, bias, shift) in enumerate(layers)
            ]
        )
        sigmoid = self._integers("prior.sigmoid", (2 * prior.LOGIT_LIMIT + 1,), 2, prior.TOTAL - 2)
        child_weight = int(self._integers("channels.child_weight", (1,), 0, 255)[0])
        likely = int((sweeps["flag"] == LIKELY).sum())
        waiting = np.select([np.arange(len(sweeps)) < likely, np.cumsum(sweeps["block"]) == 0], [8, 7], 3)
        rules = Rules(
            self.channels,
            sweeps,
            likely,
            np.append(waiting, 0),
            self.independent,
            child_weight,
            packed,
            len(layers),
            sigmoid,
            self.lifting,
            self.steps,
        )
        return rules, self._integers("prior.networks", (ROLES, LEVELS + 1, 4), 0, count - 1 - sweeps["networks"].max())

    def _synthesis(self, level: int) -> Layers | None:
        if f"synthesis.{level}.shifts" not in self.tensors:
            return None
        layers = self.layers(f"synthesis.{level}")
        widths = [enhance.FEATURES, *(weight.shape[-1] for weight, _, _ in layers)]
        fitting = [weight.shape[:-1] for weight, _, _ in layers] == [(9 * width,) for width in widths[:-1]]
        if not fitting or widths[-1] != enhance.OUTPUTS or max(widths) > _MAX_SYNTHESIS_WIDTH:
            raise ValueError(f"the synthesis layers of level {level} do not fit together")
        return pack_layers([Layer(*layer, depth < len(layers) - 1) for depth, layer in enumerate(layers)])
