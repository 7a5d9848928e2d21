"""The layers of a decoder that read the latents."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from codec.errors import CodecError
from codec.networks.modules import FAILURES, Network, module_of, placement
from codec.networks.pruning.constants import Remainder, absorb, fold_forward, frame_of
from codec.networks.pruning.layers import WEIGHTED, by_inputs, cut_inputs, cut_through, is_pointwise, widths
from codec.networks.pruning.probe import Run, agree, cuttable, describe, differ, refusal
from codec.networks.task import along, mixed
from codec.shapley.ranking import Bottleneck

_PROBED_VALUES = 32  # of each channel: enough that a rectifier or a sign lets some change through
_PROBED_SIDE = 8


def trial(decoder: Network, bottleneck: Bottleneck, dropped: Sequence[int] = (), shrink: bool = True) -> Run:
    """A run on random latents, with `dropped` at the baseline. Its maps `shrink` if the decoder takes small ones."""
    device, dtype = placement(decoder, torch.zeros(()))
    axis, whole = bottleneck.axis, bottleneck.shape
    small = tuple(size if place == axis else min(size, _PROBED_SIDE) for place, size in enumerate(whole, start=1))
    for shape in dict.fromkeys([small if shrink else whole, whole]):
        rows = max(2, _PROBED_VALUES * bottleneck.channels // math.prod(shape))
        inputs = {
            key: torch.rand(rows, *size).to(device, dtype if "float" in kind else getattr(torch, kind))
            for key, size, kind in bottleneck.inputs
        }
        absent = along(torch.from_numpy(np.isin(range(bottleneck.channels), dropped)), axis, len(shape) + 1)
        try:
            latents = torch.where(absent, torch.tensor(bottleneck.baseline), torch.randn(rows, *shape))
            run = Run(decoder, latents.to(device, dtype), inputs)
            if shape == whole or all(len(output) == rows for output in run.outputs):
                return run
        except FAILURES as error:
            failure = error
    raise CodecError(f"the decoder does not take the ranking's latents, of shape {whole}: {failure}") from failure


def _reached(run: Run, changed: Tensor) -> tuple[Run, dict[str, Tensor]]:
    other = run.held(changed)
    if any(differ(*pair).any() for pair in zip(run.outputs, other.outputs, strict=True)):
        raise refusal("the latents reach the decoder's output without passing a dense or convolutional layer")
    return other, run.reached_in(other)


def rotate_decoder(decoder: Network, bottleneck: Bottleneck, rotation: Tensor) -> None:
    """Make it take rotated latents, in place."""
    run, count = trial(decoder, bottleneck), bottleneck.channels
    # Each channel moves by a different amount, which tells whose columns are whose.
    steps = along(torch.arange(1, count + 1), bottleneck.axis, run.first.ndim).to(run.first)
    other, reached = _reached(run, run.first + steps)
    problem = refusal(f"rotating needs latents that go straight into a layer, and they meet {_path(run, reached)}")
    for name, columns in reached.items():
        if isinstance(run.layer(name), WEIGHTED):
            if columns.sum() % count:
                raise problem
            moves = (other.typical_input(name) - run.typical_input(name)).abs().cpu()[columns]
            places = columns.nonzero()[:, 0][moves.argsort()].view(count, -1).sort().values
            weight = by_inputs(cuttable(run.module, name))
            weight[places] = mixed(rotation, weight[places], 0)
    if not agree(Run(decoder, mixed(rotation, run.first, bottleneck.axis), run.inputs).results(), run.results()):
        raise problem


def _path(run: Run, reached: dict[str, Tensor]) -> str:
    return f"{describe(run.module, reached)}, or a function before that"


class DecoderCut:
    """How to take the `dropped` channels out of copies of a decoder."""

    def __init__(self, decoder: Network, bottleneck: Bottleneck, kept: list[int], dropped: list[int]) -> None:
        self.masked = run = trial(decoder, bottleneck, dropped)
        axis, changed = bottleneck.axis, run.first.clone()
        view = changed.movedim(axis, 1)
        view[:, dropped] += 2 * torch.randn(view[:, dropped].shape).to(view)
        self._latents = run.first.movedim(axis, 1)[:, kept].movedim(1, axis).contiguous()
        self._reached = _reached(run, changed)[1]
        readers = [name for name in self._reached if isinstance(run.layer(name), WEIGHTED)]
        for name in readers:
            if self._reached[name].all():
                cause = f"the decoder mixes the channels on their way through {describe(run.module, self._reached)}"
                if axis < changed.ndim - 1 and run.taken[name][0].shape == changed.shape:
                    cause += f"; if they lie on the last axis, not on axis {axis}, rank them with axis=-1"
                raise refusal(cause)
        self.links = {
            name: reader
            for name in readers
            for reader in run.given
            if run.directly_feeds(name, reader)
            and is_pointwise(run.layer(name))
            and widths(run.layer(name))[0] == bottleneck.channels
        }
        """Each 1x1 convolution that keeps the latents' width, with the convolution that it feeds."""

    def apply(self, decoder: Network, fold: bool) -> dict[str, Remainder]:
        """Cut a copy in place, and its `links` too if `fold`. Returns the hooks that its layers may need."""
        module, hooks = module_of(decoder), {}
        self._folded = self.links if fold else {}
        for name, columns in self._reached.items():
            if not isinstance(layer := module.get_submodule(name), WEIGHTED):
                cut_through(layer, ~columns)
                continue
            effect = cut_inputs(cuttable(module, name), columns, self.masked.typical_input(name))
            frame = () if isinstance(layer, nn.Linear) else frame_of(self.masked.input_of(name)[..., columns])
            if name in self._folded:
                name, frame = self._folded[name], ()
                effect = fold_forward(layer, effect, cuttable(module, name))
            if effect.any():
                hooks[name] = absorb(module.get_submodule(name), effect, frame)
        return hooks

    def problem(self, decoder: Network) -> str | None:
        """Why a decoder that was cut does not give what the masked original gave."""
        try:
            run = Run(decoder, self._latents, self.masked.inputs)
        except FAILURES as error:
            problem = f"the decoder insists on its old width ({error})"
        else:
            if agree(run.results(self._folded), self.masked.results(self._folded)):
                return None
            problem = "the narrower decoder gives another output, as it mixes the channels or the baseline is not flat"
        return f"{problem}; on their way the latents meet {describe(self.masked.module, self._reached)}"
