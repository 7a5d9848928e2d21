"""What `rank` was given, checked, and the means to run the decoder on any part of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from codec.errors import CodecError

Loss = Callable[[Tensor, Tensor], Tensor]
Inputs = Tensor | np.ndarray | Sequence[Any] | Mapping[Any, Any]

FAILURES = (RuntimeError, TypeError, ValueError, IndexError, AssertionError)
"""How a network objects to a shape."""

_PROBE_ROWS = 2
_CACHE_BYTES = 1 << 20  # of one layer's output, for each thread: the next layer then finds it in the cache
_MEMORY_BYTES = 1 << 26
_FEWEST_ROWS = 16  # where memory allows, since a call costs about as much as a few rows


@contextmanager
def evaluating(*networks: Any, seed: int = 0) -> Iterator[None]:
    """Evaluation mode without gradients, and a seeded generator. All is put back afterwards."""
    modules = [module for network in networks if isinstance(network, nn.Module) for module in network.modules()]
    modes = [module.training for module in modules]
    gpus = {tensor.device.index for network in networks for tensor in _state(network) if tensor.is_cuda}
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=gpus):
            for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
                generator.manual_seed(seed)
            for module in modules:
                module.training = False
            yield
    finally:
        for module, mode in zip(modules, modes, strict=True):
            module.training = mode


def _state(network: Any) -> Iterator[Tensor]:
    return chain(network.parameters(), network.buffers()) if isinstance(network, nn.Module) else iter(())


def placement(network: Any, otherwise: Tensor) -> tuple[torch.device, torch.dtype]:
    """Where a network computes, and in what type."""
    like = next((tensor for tensor in _state(network) if tensor.is_floating_point()), otherwise)
    return like.device, like.dtype if like.is_floating_point() else torch.float32


def call(network: Callable[..., Any], first: Tensor, inputs: Mapping[int | str, Tensor]) -> Any:
    """Inputs with a number for a key are positional."""
    named = {key: value for key, value in inputs.items() if isinstance(key, str)}
    return network(first, *(value for key, value in inputs.items() if key not in named), **named)


def checked_tensor(name: str, data: Any, samples: int | None = None) -> Tensor:
    try:
        # Torch takes neither read-only nor reversed arrays.
        tensor = data.detach() if isinstance(data, Tensor) else torch.from_numpy(np.require(data, None, ["C", "W"]))
    except (TypeError, ValueError, RuntimeError) as error:
        raise CodecError(f"{name} must be a tensor or an array of numbers, not this {type(data).__name__}") from error
    if samples is not None and tensor.shape[:1] != (samples,):
        raise CodecError(f"there are {samples:,} samples, but the shape of {name} is {tuple(tensor.shape)}")
    if tensor.is_floating_point() and tensor.numel() and not all(end.isfinite() for end in tensor.aminmax()):
        sample = int(torch.atleast_1d(tensor).isfinite().logical_not().nonzero()[0, 0])
        raise CodecError(f"there is NaN or infinity in {name}, first at index {sample}")
    return tensor


def checked_inputs(inputs: Inputs, samples: int) -> dict[int | str, Tensor]:
    items = [inputs] if isinstance(inputs, Tensor | np.ndarray) else inputs
    pairs = items.items() if isinstance(items, Mapping) else enumerate(items)
    return {key: checked_tensor(f"inputs[{key!r}]", value, samples) for key, value in pairs}


class Task:
    """Data stays where it is; each batch moves to the decoder's device. Use it while `evaluating` the decoder."""

    def __init__(
        self,
        decoder: Callable[..., Tensor],
        latents: Any,
        targets: Any,
        inputs: Inputs = (),
        loss: Loss | None = None,
        baseline: Any = 0.0,
        groups: Sequence[Sequence[int]] | None = None,
        batch_size: int | None = None,
    ) -> None:
        self.decoder, self.loss = decoder, loss
        self.latents = checked_tensor("the latents", latents)
        shape = tuple(self.latents.shape)
        if shape[:1] == (0,):
            raise CodecError("there are no samples: the latents are empty")
        if len(shape) < 2 or not all(shape):
            raise CodecError(f"the latents must have the shape (samples, channels, ...), not {shape}")
        self.samples, self.channels = shape[:2]
        self.targets = None if targets is None else checked_tensor("the targets", targets, self.samples)
        self.inputs = checked_inputs(inputs, self.samples)
        self.device, self.dtype = placement(decoder, self.latents)
        self.baseline = self.place(self._checked_baseline(baseline)).to(self.dtype)
        self.groups = _checked_groups(groups, self.channels)
        player_of = {channel: player for player, group in enumerate(self.groups) for channel in group}
        self.player_of_channel = np.array([player_of[channel] for channel in range(self.channels)])
        row_bytes = self._probe()
        budget = _CACHE_BYTES * torch.get_num_threads() if self.device.type == "cpu" else _MEMORY_BYTES
        self.rows = batch_size or max(budget // row_bytes, min(_FEWEST_ROWS, _MEMORY_BYTES // row_bytes), 1)
        """How many latents go through the decoder at once."""

    def place(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device, self.dtype if tensor.is_floating_point() else tensor.dtype)

    def take(self, tensor: Tensor, samples: np.ndarray) -> Tensor:
        return self.place(tensor.index_select(0, torch.from_numpy(samples).to(tensor.device)))

    def latents_of(self, samples: np.ndarray) -> Tensor:
        return self.take(self.latents, samples).to(self.dtype)

    def masked(self, latents: Tensor, present: Tensor) -> Tensor:
        """`present` is 0 or 1, and ends at the axis of the channels."""
        return torch.lerp(self.baseline, latents, present.reshape(*present.shape, *[1] * (self.latents.ndim - 2)))

    def decode(self, latents: Tensor, samples: np.ndarray) -> Tensor:
        """`samples` says whose further inputs go with each row of `latents`."""
        return call(self.decoder, latents, {key: self.take(value, samples) for key, value in self.inputs.items()})

    def targets_of(self, samples: np.ndarray) -> Tensor:
        if self.targets is not None:
            return self.take(self.targets, samples)
        return self.decode(self.latents_of(samples), samples).reshape(len(samples), *self.output_shape)

    def _checked_baseline(self, baseline: Any) -> Tensor:
        """A baseline with as many axes as one sample."""
        axes = self.latents.ndim - 1
        if isinstance(baseline, str):
            if baseline != "mean":
                raise CodecError(f'the baseline must be numbers or "mean", not {baseline!r}')
            baseline = self.latents.mean([0, *range(2, axes + 1)], dtype=torch.promote_types(self.dtype, torch.float32))
        given = checked_tensor("the baseline", baseline)
        tensor = given[0] if given.ndim == axes + 1 and len(given) == 1 else given
        tensor = tensor.reshape(-1, *[1] * (axes - 1)) if tensor.ndim <= 1 else tensor
        shape = tuple(self.latents.shape[1:])
        if tensor.ndim != axes or any(size not in (1, full) for size, full in zip(tensor.shape, shape, strict=True)):
            raise CodecError(
                f"the baseline has the shape {tuple(given.shape)}; give one number, one for each of the"
                f" {self.channels} channels, or one sample of shape {shape}"
            )
        return tensor

    def _probe(self) -> int:
        """Try the decoder and the loss, and return the bytes that a row takes in the decoder's largest layer."""
        samples = np.zeros(_PROBE_ROWS, int)
        try:
            with _Meter() as meter:
                output = self.decode(self.latents_of(samples), samples)
        except FAILURES as error:
            shape = tuple(self.latents.shape)
            raise CodecError(
                f"the decoder does not take latents of shape {shape} and {len(self.inputs)} further inputs: {error}"
            ) from error
        if not isinstance(output, Tensor) or output.shape[:1] != (_PROBE_ROWS,):
            raise CodecError("the decoder must return one tensor, with a row for each sample")
        self.output_shape = tuple(output.shape[1:])
        if self.loss is not None:
            self.loss = _per_sample(self.loss, output, self.targets_of(samples))
        elif self.targets is not None and self.targets.shape[1:] != self.output_shape:
            raise CodecError(
                f"the decoder's output has the shape {self.output_shape} for each sample, but the targets have the"
                f" shape {tuple(self.targets.shape[1:])}"
            )
        return max(meter.largest, output.nbytes) // _PROBE_ROWS


class _Meter(TorchFunctionMode):
    largest = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if isinstance(result, Tensor) and result.ndim and len(result) % _PROBE_ROWS == 0:
            self.largest = max(self.largest, result.numel() * result.element_size())
        return result


def _per_sample(loss: Loss, output: Tensor, targets: Tensor) -> Loss:
    """A loss that averages over its batch, as torch's do, is given one sample at a time."""
    try:
        answer = loss(output, targets)
        if isinstance(answer, Tensor) and answer.shape[:1] == output.shape[:1]:
            return loss
        each = torch.vmap(lambda one, target: loss(one[None], target[None]))
        each(output, targets)
    except FAILURES as error:
        raise CodecError(
            f"the loss must give a tensor with a row for each sample, from outputs of shape {tuple(output.shape)} and"
            f" targets of shape {tuple(targets.shape)}: {error}"
        ) from error
    return each


def _checked_groups(groups: Sequence[Sequence[int]] | None, channels: int) -> tuple[tuple[int, ...], ...]:
    if groups is None:
        return tuple((channel,) for channel in range(channels))
    try:
        listed = [np.asarray(group).tolist() for group in groups]
        members = [channel for group in listed for channel in group]
    except (TypeError, ValueError):
        raise CodecError("groups must be lists of channels, such as [[0, 1], [2, 3]]") from None
    if not all(listed) or not all(isinstance(c, Integral) for c in members) or sorted(members) != [*range(channels)]:
        raise CodecError(f"the groups must hold each of the channels 0 to {channels - 1} once, and none may be empty")
    return tuple(map(tuple, listed))
