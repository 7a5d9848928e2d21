"""What `rank` was given, checked, and the means to run the decoder on any part of it."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from codec.errors import CodecError, CodecWarning
from codec.networks.modules import FAILURES, Network, call, placement
from codec.networks.outputs import decoded_in

Loss = Callable[[Tensor, Tensor], Tensor]
Inputs = Tensor | np.ndarray | Sequence[Any] | Mapping[Any, Any]

_PROBE_ROWS = 2
_CACHE_BYTES = 1 << 20  # of one layer's output, for each thread: the next layer then finds it in the cache
_MEMORY_BYTES = 1 << 26
_FEWEST_ROWS = 16  # where memory allows, since a call costs about as much as a few rows
_CONVOLUTIONS = (torch.conv1d, torch.conv2d, torch.conv3d)
_TRANSPOSED = (torch.conv_transpose1d, torch.conv_transpose2d, torch.conv_transpose3d)
_NEUTRAL_SLACK = 0.05
_ROTATED_AT_ONCE = 1 << 22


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


def checked_axis(axis: int | None, shape: Sequence[int]) -> int:
    """The channels' axis in a batch of this shape, counted from the front."""
    axis = 1 if axis is None else axis
    if not isinstance(axis, Integral) or isinstance(axis, bool) or not 0 < abs(axis) < len(shape):
        raise CodecError(f"latents of shape {tuple(shape)} cannot have their channels on the axis {axis!r}")
    return int(axis) % len(shape)


def along(vectors: Tensor, axis: int, axes: int) -> Tensor:
    """`vectors` end in the channels. They are reshaped so as to end like a sample of a batch that has `axes` axes."""
    return vectors.reshape(*vectors.shape[:-1], *[1] * (axis - 1), vectors.shape[-1], *[1] * (axes - axis - 1))


def mixed(matrix: Tensor, tensor: Tensor, axis: int) -> Tensor:
    """`tensor` with each vector along `axis` multiplied by `matrix`."""
    return (tensor.movedim(axis, -1) @ matrix.T.to(tensor)).movedim(-1, axis).contiguous()


def checked_baseline(baseline: Any, latents: Tensor, axis: int) -> Tensor:
    """A baseline with as many axes as one sample."""
    shape = tuple(latents.shape[1:])
    if isinstance(baseline, str):
        if baseline != "mean":
            raise CodecError(f'the baseline must be numbers, "mean" or "neutral", not {baseline!r}')
        others = [other for other in range(latents.ndim) if other != axis]
        baseline = latents.detach().mean(others, dtype=torch.promote_types(latents.dtype, torch.float32))
    given = checked_tensor("the baseline", baseline)
    tensor = given[0] if given.ndim == latents.ndim and len(given) == 1 else given
    tensor = along(tensor.reshape(-1), axis, latents.ndim) if tensor.ndim <= 1 else tensor
    if tensor.ndim != len(shape) or any(size not in (1, full) for size, full in zip(tensor.shape, shape, strict=True)):
        raise CodecError(
            f"the baseline has the shape {tuple(given.shape)}; give one number, one for each of the"
            f" {latents.shape[axis]} channels, or one sample of shape {shape}"
        )
    return tensor


class Task:
    """Data stays where it is; each batch moves to the decoder's device. Use it while `evaluating` the decoder."""

    def __init__(
        self,
        decoder: Network,
        latents: Any,
        targets: Any,
        inputs: Inputs = (),
        loss: Loss | None = None,
        baseline: Any = 0.0,
        groups: Sequence[Sequence[int]] | None = None,
        batch_size: int | None = None,
        axis: int | None = None,
    ) -> None:
        self.decoder, self.loss, self.batch_size = decoder, loss, batch_size
        self.latents = checked_tensor("the latents", latents)
        shape = tuple(self.latents.shape)
        if shape[:1] == (0,):
            raise CodecError("there are no samples: the latents are empty")
        if len(shape) < 2 or not all(shape):
            raise CodecError(f"the latents must have the shape (samples, channels, ...), not {shape}")
        self.axis = checked_axis(axis, shape)
        self.samples, self.channels = shape[0], shape[self.axis]
        self.targets = None if targets is None else checked_tensor("the targets", targets, self.samples)
        self.inputs = checked_inputs(inputs, self.samples)
        self.device, self.dtype = placement(decoder, self.latents)
        self.groups = _checked_groups(groups, self.channels)
        player_of = {channel: player for player, group in enumerate(self.groups) for channel in group}
        self.player_of_channel = np.array([player_of[channel] for channel in range(self.channels)])
        self.rotation: Tensor | None = None
        meter = self._probe()
        if axis is None and len(shape) > 2 and meter.read_last_axis:
            advice = "pass axis=-1 to rank those channels, or axis=1 to go on as now"
            message = f"axis 1 of the latents is ranked, but the decoder's first layer reads their last axis; {advice}"
            warnings.warn(message, CodecWarning, stacklevel=3)
        self.layers, self.work = meter.layers, meter.work // _PROBE_ROWS
        """Torch's functions for the dense and convolutional layers that a row meets, and its multiplications there."""
        row_bytes = meter.largest // _PROBE_ROWS
        budget = _CACHE_BYTES * torch.get_num_threads() if self.device.type == "cpu" else _MEMORY_BYTES
        self.rows = batch_size or max(budget // row_bytes, min(_FEWEST_ROWS, _MEMORY_BYTES // row_bytes), 1)
        """How many latents go through the decoder at once."""
        self.fits_cache = _FEWEST_ROWS * row_bytes <= budget
        if isinstance(baseline, str) and baseline == "neutral":
            baseline = self._neutral_levels()
        self.baseline = checked_baseline(baseline, self.latents, self.axis).to(self.device, self.dtype)

    def rotate(self) -> None:
        """From now on the channels are the principal axes of the latents about their baseline."""
        origin, moments = self.baseline.cpu().double(), torch.zeros(self.channels, self.channels, dtype=torch.float64)
        for part in self.latents.split(max(1, _ROTATED_AT_ONCE // self.latents[0].numel())):
            vectors = (part.cpu().double() - origin).movedim(self.axis, -1).flatten(0, -2)
            moments += vectors.T @ vectors
        self.rotation = torch.linalg.eigh(moments).eigenvectors.T.flip(0)
        origin = origin * along(torch.ones(self.channels), self.axis, self.latents.ndim)
        self.baseline = mixed(self.rotation, origin, self.axis - 1).to(self.baseline)
        self.latents = mixed(self.rotation, self.latents.to(self.dtype), self.axis)

    def place(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device, self.dtype if tensor.is_floating_point() else tensor.dtype)

    def take(self, tensor: Tensor, samples: np.ndarray) -> Tensor:
        return self.place(tensor.index_select(0, torch.from_numpy(samples).to(tensor.device)))

    def latents_of(self, samples: np.ndarray) -> Tensor:
        return self.take(self.latents, samples).to(self.dtype)

    def masked(self, latents: Tensor, present: Tensor) -> Tensor:
        """`present` is 0 or 1, and ends at the axis of the channels."""
        return torch.lerp(self.baseline, latents, along(present, self.axis, self.latents.ndim))

    def decode(self, latents: Tensor, samples: np.ndarray) -> Tensor:
        """`samples` says whose further inputs go with each row of `latents`."""
        latents = latents if self.rotation is None else mixed(self.rotation.T, latents, self.axis)
        output = call(self.decoder, latents, {key: self.take(value, samples) for key, value in self.inputs.items()})
        return decoded_in(output, None if self.targets is None else self.targets.shape[1:])

    def targets_of(self, samples: np.ndarray) -> Tensor:
        if self.targets is not None:
            return self.take(self.targets, samples)
        return self.decode(self.latents_of(samples), samples).reshape(len(samples), *self.output_shape)

    def _neutral_levels(self) -> Tensor:
        """The latents that the decoder's first wide kernel sees as zeros, like its padding. Usually they are zeros."""

        def seen(levels: Tensor) -> Tensor | None:
            latents = along(levels, self.axis, self.latents.ndim).expand(self.latents[:1].shape)
            with _Meter(latents) as meter:
                self.decode(self.place(latents.contiguous()), np.zeros(1, int))
            return meter.under_kernel

        zeros = torch.zeros(self.channels)
        if (offset := seen(zeros)) is None or not offset.any():
            return zeros
        slopes = torch.stack([seen(unit) - offset for unit in torch.eye(self.channels)], dim=1)  # type: ignore[operator]
        levels = -torch.linalg.pinv(slopes) @ offset
        return levels if seen(levels).norm() < _NEUTRAL_SLACK * offset.norm() else zeros  # type: ignore[union-attr]

    def _probe(self) -> "_Meter":
        """Try the decoder and the loss."""
        samples = np.zeros(_PROBE_ROWS, int)
        try:
            with _Meter(latents := self.latents_of(samples)) as meter:
                output = self.decode(latents, samples)
        except FAILURES as error:
            shape = tuple(self.latents.shape)
            raise CodecError(
                f"the decoder does not take latents of shape {shape} and {len(self.inputs)} further inputs: {error}"
            ) from error
        if output.shape[:1] != (_PROBE_ROWS,):
            raise CodecError("the decoder must return a tensor with a row for each sample")
        self.output_shape = tuple(output.shape[1:])
        if self.loss is not None:
            self.loss = per_sample(self.loss, output, self.targets_of(samples))
        elif self.targets is not None and self.targets.shape[1:] != self.output_shape:
            raise CodecError(
                f"the decoder's output has the shape {self.output_shape} for each sample, but the targets have the"
                f" shape {tuple(self.targets.shape[1:])}"
            )
        meter.largest = max(meter.largest, output.nbytes)
        return meter


class _Meter(TorchFunctionMode):
    """Watches a decoder at work on `latents`."""

    def __init__(self, latents: Tensor) -> None:
        super().__init__()
        self._shape = latents.shape
        self.largest = self.work = 0
        self.layers: set[Any] = set()
        self.read_last_axis = False
        self.under_kernel: Tensor | None = None
        """The centre of what the first kernel of several taps took."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if isinstance(result, Tensor) and result.ndim and len(result) % _PROBE_ROWS == 0:
            self.largest = max(self.largest, result.numel() * result.element_size())
        dense = func is torch.nn.functional.linear
        if (dense or func in _CONVOLUTIONS + _TRANSPOSED) and len(args) > 1:
            taken, weight = args[:2]
            self.read_last_axis |= dense and not self.work and taken.shape == self._shape
            self.layers.add(func)
            self.work += (taken if func in _TRANSPOSED else result).numel() * weight.shape[1:].numel()
            if self.under_kernel is None and weight.shape[2:].numel() > 1:
                self.under_kernel = taken[0, :, *(size // 2 for size in taken.shape[2:])].cpu().double()
        return result


def per_sample(loss: Loss, output: Tensor, targets: Tensor) -> Loss:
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
