"""`codec.prune`: narrower copies of an encoder and a decoder.

The layers at the bottleneck are found by experiment, not by reading the networks, so any `forward` will do. Every cut
is checked against the original before it is returned.
"""

import copy
import math
from collections.abc import Sequence
from typing import TypeVar, cast

import torch
from torch import Tensor, nn

from codec.errors import CodecError
from codec.networks.pruning.layers import WEIGHTED, ConstantChannel, cut_inputs, cut_outputs, cut_through, widths
from codec.networks.pruning.probe import Run, agree
from codec.networks.task import FAILURES, placement
from codec.shapley.ranking import Bottleneck, Ranking

Encoder = TypeVar("Encoder", bound=nn.Module | None)
Decoder = TypeVar("Decoder", bound=nn.Module)

_PROBED_VALUES = 32  # of each channel: enough that a rectifier or a sign lets some change through
_FLIPS = 1e-3  # the share of an encoder's outputs that rounding may send to the other side of a binariser


def prune(
    encoder: Encoder,
    decoder: Decoder,
    ranking: Ranking,
    k: int | None = None,
    *,
    coverage: float | None = None,
    example: Tensor | None = None,
) -> tuple[Encoder, Decoder]:
    """Copies of the networks with only the best `k` channels, or with as many as hold the share `coverage`.

    The new pair gives what the old one gives with the other channels at the ranking's baseline. Its channels are
    `ranking.kept(k)`. `encoder` may be None. `example` is a batch for the encoder, needed only where neither the
    decoder's output nor the first layer's width tells what the encoder takes.
    """
    if (k is None) == (coverage is None):
        raise CodecError("give either k or coverage")
    if not isinstance(decoder, nn.Module) or not isinstance(encoder, nn.Module | None):
        raise CodecError("the encoder and the decoder must be torch modules to be pruned")
    if not isinstance(ranking, Ranking) or ranking.bottleneck is None:
        raise CodecError("pruning needs the Ranking that codec.rank gave for this decoder")
    kept = ranking.kept(ranking.k_for(coverage or 0) if k is None else k)
    dropped = sorted({*range(ranking.bottleneck.shape[0])} - {*kept})
    if not dropped:
        return copy.deepcopy((encoder, decoder))
    with torch.random.fork_rng(devices=()):
        torch.default_generator.manual_seed(0)
        probe = _DecoderProbe(decoder, ranking.bottleneck, kept, dropped)
        narrow_decoder = cast(Decoder, probe.prune())
        if encoder is None:
            return encoder, narrow_decoder
        example = _likely_input(encoder, probe.masked.outputs[0]) if example is None else example
        return cast(Encoder, _prune_encoder(encoder, example, kept, dropped)), narrow_decoder


class _DecoderProbe:
    def __init__(self, decoder: nn.Module, bottleneck: Bottleneck, kept: list[int], dropped: list[int]) -> None:
        self.decoder, self.kept, self.dropped = decoder, kept, dropped
        device, dtype = placement(decoder, torch.zeros(()))
        shape = bottleneck.shape
        rows = max(2, _PROBED_VALUES // math.prod(shape[1:]))
        self.baseline = torch.tensor(bottleneck.baseline).to(device, dtype).expand(shape)
        self.latents = torch.randn(rows, *shape).to(device, dtype)
        self.latents[:, dropped] = self.baseline[dropped]
        inputs = {
            key: torch.rand(rows, *size).to(device, dtype if "float" in kind else getattr(torch, kind))
            for key, size, kind in bottleneck.inputs
        }
        try:
            self.masked = Run(decoder, self.latents, inputs)
        except FAILURES as error:
            raise CodecError(f"the decoder does not take the ranking's latents, of shape {shape}: {error}") from error

    def _reach(self, channels: Sequence[int]) -> dict[str, Tensor]:
        changed = self.latents.clone()
        changed[:, channels] += 2 * torch.randn(changed[:, channels].shape).to(changed)
        reached, leaks = self.masked.reach(changed)
        if leaks:
            raise _refusal("the latents reach the decoder's output without passing a dense or convolutional layer")
        return reached

    def prune(self) -> nn.Module:
        reached = self._reach(self.dropped)
        narrow = self._cut(reached, {})
        problem = self._problem(narrow)
        if problem:
            # Padding and strides make a constant channel's effect vary over space, which no bias can copy. So one
            # channel stays, fixed at its baseline, and stands in for all that are dropped.
            spare = max(self.dropped, key=lambda channel: float(self.baseline[channel].abs().max()))
            narrow = self._cut(reached, self._reach([spare]))
            position, level = sum(channel < spare for channel in self.kept), float(self.baseline[spare].flatten()[0])
            narrow.register_forward_pre_hook(ConstantChannel(position, level))
            if self._problem(narrow):
                raise _refusal(f"{problem}; on their way the latents meet {_describe(self.decoder, reached)}")
        return narrow

    def _cut(self, reached: dict[str, Tensor], spared: dict[str, Tensor]) -> nn.Module:
        narrow = copy.deepcopy(self.decoder)
        for name, columns in reached.items():
            layer, spare = narrow.get_submodule(name), spared.get(name, torch.zeros_like(columns))
            if not isinstance(layer, WEIGHTED):
                cut_through(layer, ~columns | spare)
            elif columns.all():
                raise _refusal(f"the decoder mixes the channels on their way through {_describe(narrow, reached)}")
            else:
                cut_inputs(_cuttable(narrow, name), columns, self.masked.typical_input(name), spare)
        return narrow

    def _problem(self, narrow: nn.Module) -> str | None:
        try:
            run = Run(narrow, self.latents[:, self.kept], self.masked.inputs)
        except FAILURES as error:
            return f"the decoder insists on its old width ({error})"
        if not agree(run.results(), self.masked.results()):
            return "the narrower decoder gives another output, as it mixes the channels or the baseline is not flat"
        return None


def _prune_encoder(encoder: nn.Module, example: Tensor, kept: list[int], dropped: list[int]) -> nn.Module:
    channels = len(kept) + len(dropped)
    try:
        original = Run(encoder, example, {})
    except FAILURES as error:
        shape = tuple(example.shape)
        raise CodecError(f"the encoder does not take a batch of shape {shape} ({error}); pass example=") from error
    if not original.outputs or any(output.shape[1:2] != (channels,) for output in original.outputs):
        shapes = ", ".join(str(tuple(output.shape)) for output in original.outputs)
        raise CodecError(f"the ranking has {channels} channels, but the encoder's output has the shape {shapes}")

    narrow = copy.deepcopy(encoder)
    met: dict[str, Tensor] = {}
    keep = torch.ones(channels, dtype=torch.bool).index_fill_(0, torch.tensor(dropped), False)
    for name, layer in encoder.named_modules():
        if isinstance(layer, WEIGHTED) and widths(layer)[1] == channels:
            reached, is_last = original.reach(example, nudged=name, columns=~keep)
            if is_last:
                if readers := [other for other in reached if isinstance(encoder.get_submodule(other), WEIGHTED)]:
                    raise _refusal(
                        f"the latents of {_describe(encoder, [name])} also feed {_describe(encoder, readers)}"
                    )
                cut_outputs(_cuttable(narrow, name), keep)
                met |= {name: keep} | reached
    if not met:
        raise _refusal(f"the encoder does not end in a dense or convolutional layer with {channels} outputs")
    for name in met:
        cut_through(narrow.get_submodule(name), keep)

    cause = f"the encoder mixes the channels, or draws random numbers, in or after {_describe(encoder, list(met))}"
    try:
        outputs = Run(narrow, example, {}).outputs
    except FAILURES as error:
        raise _refusal(f"{cause} ({error})") from error
    if not agree(outputs, [output[:, kept] for output in original.outputs], _FLIPS):
        raise _refusal(cause)
    return narrow


def _likely_input(encoder: nn.Module, decoded: Tensor) -> Tensor:
    """The decoder's output, unless the encoder's first layer is of another width."""
    first = next((layer for layer in encoder.modules() if isinstance(layer, WEIGHTED)), None)
    if first is None or widths(first)[0] in (*decoded.shape[1:], decoded[0].numel()):
        return decoded.to(*placement(encoder, decoded))
    space = () if isinstance(first, nn.Linear) else decoded.shape[2:]
    return torch.randn(len(decoded), widths(first)[0], *space).to(first.weight)


def _cuttable(network: nn.Module, name: str) -> nn.Module:
    layer = network.get_submodule(name)
    if getattr(layer, "groups", 1) != 1:
        raise _refusal(f"{_describe(network, [name])} is a grouped convolution")
    if not isinstance(layer.weight, nn.Parameter):
        raise _refusal(f"the weight of {_describe(network, [name])} is computed; remove its parametrisation first")
    return layer


def _describe(network: nn.Module, names: Sequence[str] | dict[str, Tensor]) -> str:
    layers = [f"{name!r} ({type(network.get_submodule(name)).__name__})" for name in names]
    return f"the layer{'s' * (len(layers) > 1)} {', '.join(layers)}" if layers else "no layer"


def _refusal(cause: str) -> CodecError:
    return CodecError(f"this bottleneck cannot be pruned: {cause}")
