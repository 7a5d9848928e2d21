"""The layers of an encoder that give the latents. Each has one or two *heads*, such as mean and log-variance."""

import torch
from torch import Tensor, nn

from codec.errors import CodecError
from codec.networks.modules import FAILURES, Network, copied, module_of, placement
from codec.networks.outputs import latents_in
from codec.networks.pruning.layers import (
    WEIGHTED,
    bias_of,
    by_inputs,
    by_outputs,
    cut_outputs,
    cut_through,
    is_pointwise,
    make_identity,
    set_weights,
    widths,
)
from codec.networks.pruning.probe import Run, agree, cuttable, describe, differ, refusal
from codec.networks.task import mixed
from codec.shapley.ranking import Bottleneck

_FLIPS = 1e-3  # the share of an encoder's outputs that rounding may send to the other side of a binariser


def likely_input(encoder: Network, decoded: Tensor) -> Tensor:
    """The decoder's output, unless the encoder is a module whose first layer is of another width."""
    layers = encoder.modules() if isinstance(encoder, nn.Module) else ()
    first = next((layer for layer in layers if isinstance(layer, WEIGHTED)), None)
    if first is None or widths(first)[0] in (*decoded.shape[1:], decoded[0].numel()):
        return decoded.to(*placement(encoder, decoded))
    space = () if isinstance(first, nn.Linear) else decoded.shape[2:]
    return torch.randn(len(decoded), widths(first)[0], *space).to(first.weight)


class EncoderCut:
    """How to cut copies of an encoder down to the `kept` channels."""

    def __init__(self, encoder: Network, example: Tensor, bottleneck: Bottleneck, kept: list[int]) -> None:
        self._example, self._kept = example, kept
        self._axis, self._channels = bottleneck.axis, bottleneck.channels
        try:
            self._original = Run(encoder, example, {})
            run = Run(*copied((encoder,)), example, {}, sampling=True)
        except FAILURES as error:
            shape = tuple(example.shape)
            raise CodecError(f"the encoder does not take a batch of shape {shape} ({error}); pass example=") from error
        self._numbers = [
            number
            for number, output in enumerate(self._original.outputs)
            if output.shape[self._axis : self._axis + 1] in ((self._channels,), (2 * self._channels,))
        ]
        if not self._numbers:
            shapes = ", ".join(str(tuple(output.shape)) for output in self._original.outputs)
            raise CodecError(
                f"the ranking has {self._channels} channels on axis {self._axis}, but the encoder's output has the"
                f" shape {shapes}"
            )
        self._heads: dict[str, Tensor] = {}
        """For each last layer, (heads, channels): which of its outputs belongs to which."""
        self._later: dict[str, Tensor] = {}
        for name in run.given:
            self._try_as_last(run, name)
        if not self._heads:
            raise refusal(f"the encoder does not end in a dense or convolutional layer with {self._channels} outputs")
        self.links = {
            name: feeder
            for name in self._heads
            for feeder in run.given
            if run.directly_feeds(feeder, name) and is_pointwise(run.layer(name))
        }
        """Each last layer that is a 1x1 convolution of unchanged width, with the convolution that feeds it."""

    def _by_channel(self, output: Tensor, channels: int) -> Tensor:
        """(channels, heads, ...). An output that is twice as wide as the latents holds two heads, side by side."""
        return output.movedim(self._axis, 0).unflatten(0, (-1, channels)).transpose(0, 1)

    def _changed_channels(self, run: Run, other: Run) -> Tensor:
        shapes = [self._original.outputs[number].shape for number in self._numbers]
        changes = [differ(*pair) for pair in zip(run.outputs, other.outputs, strict=True) if pair[0].shape in shapes]
        return torch.cat([self._by_channel(each, self._channels).flatten(1) for each in changes], dim=1).any(1).cpu()

    def _try_as_last(self, run: Run, name: str) -> None:
        if (width := widths(run.layer(name))[1]) not in (self._channels, 2 * self._channels):
            return
        outputs = torch.arange(width)
        side_by_side, interleaved = outputs.view(-1, self._channels), outputs.view(self._channels, -1).T
        for rows in (side_by_side, interleaved)[: len(side_by_side)]:
            other = run.held(self._example, name, rows[:, -max(1, self._channels - 1) :].flatten())  # all but the first
            if not (changed := self._changed_channels(run, other)).any():
                return
            self._heads[name] = rows
            if not changed[0]:
                break
        reached = run.reached_in(other)
        if readers := [reader for reader in reached if isinstance(run.layer(reader), WEIGHTED)]:
            raise refusal(f"the latents of {describe(run.module, [name])} also feed {describe(run.module, readers)}")
        self._later |= reached

    def rotate(self, encoder: Network, rotation: Tensor) -> None:
        """Make the encoder that was probed give rotated latents, in place.

        Independent noise cannot be rotated, so each new channel's spread is a weighted mean of the old ones.
        """

        def mean_of(run: Run) -> Tensor:
            return self._by_channel(latents_in(run.output), self._channels)[:, 0]

        run = Run(encoder, self._example, {}, noise=0)
        for name, heads in self._heads.items():
            layer = cuttable(run.module, name)
            for rows in heads:
                is_mean = differ(mean_of(run), mean_of(run.held(self._example, name, rows))).any()
                for tensor in (by_outputs(layer), bias_of(layer)):
                    tensor[rows] = mixed(rotation if is_mean else rotation.square(), tensor[rows], 0)
        if not agree([mean_of(Run(encoder, self._example, {}, noise=0))], [mixed(rotation, mean_of(run), 0)]):
            raise refusal(f"rotating needs latents that come straight from a layer, but they change after {self._end}")
        self._original = Run(encoder, self._example, {})

    def apply(self, encoder: Network, fold: bool) -> None:
        """Cut a copy in place, and its `links` too if `fold`."""
        module = module_of(encoder)
        for name, rows in self._heads.items():
            cut_outputs(layer := cuttable(module, name), rows[:, self._kept].flatten().sort().values)
            if fold and name in self.links:
                _fold_back(layer, cuttable(module, self.links[name]))
        for name, columns in self._later.items():
            keep = torch.isin(torch.arange(len(columns)) % self._channels, torch.tensor(self._kept))
            if len(columns) in (self._channels, 2 * self._channels):
                cut_through(module.get_submodule(name), keep)

    def problem(self, encoder: Network) -> str | None:
        """Why an encoder that was cut does not give the original's kept channels."""
        cause = f"the encoder mixes the channels, or insists on its old width, in or after {self._end}"
        try:
            outputs = Run(encoder, self._example, {}).outputs
            found = [self._by_channel(outputs[number], len(self._kept)) for number in self._numbers]
        except FAILURES as error:
            return f"{cause} ({error})"
        wanted = [self._by_channel(self._original.outputs[number], self._channels) for number in self._numbers]
        return None if agree(found, [each[self._kept] for each in wanted], _FLIPS) else cause

    @property
    def _end(self) -> str:
        return describe(self._original.module, [*self._heads, *self._later])


def _fold_back(pointwise: nn.Module, feeder: nn.Module) -> None:
    """Narrow the link from `feeder` to `pointwise`, whose outputs are already cut, by moving its matrix to `feeder`."""
    matrix = by_outputs(pointwise).flatten(1)
    set_weights(feeder, mixed(matrix, by_inputs(feeder), 1), matrix @ bias_of(feeder))
    make_identity(pointwise, len(matrix), bias_of(pointwise))
