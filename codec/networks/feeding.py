"""Random batches from whatever `find_width` was given as data."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset, default_collate

from codec.errors import CodecError
from codec.networks.outputs import tensors_in
from codec.networks.task import Inputs, checked_inputs, checked_tensor

_STREAMED = 16  # items at a time


class Batch(NamedTuple):
    sources: Tensor
    targets: Tensor
    inputs: Mapping[int | str, Tensor]
    """The decoder's further inputs."""


Draw = Callable[[int, np.random.Generator], Tensor | Batch]
"""Gives so many random samples. A plain tensor is its own target."""


def drawer(data: Any, targets: Any, inputs: Inputs) -> Draw:
    if callable(data):
        return data
    if isinstance(data, Tensor | np.ndarray | list | tuple) or not isinstance(data, Dataset | Iterable):
        return _from_tensors(data, targets, inputs)
    if not isinstance(targets, int | str | None) or not all(
        isinstance(key, int | str) for key in _keys(inputs).values()
    ):
        raise CodecError("with a Dataset or a DataLoader, targets and inputs name parts of its items, as in targets=1")

    def split(items: Any) -> Batch:
        return _split(items, targets, _keys(inputs))

    if (
        isinstance(data, DataLoader)
        and data.batch_sampler is not None
        and not isinstance(data.dataset, IterableDataset)
    ):
        with torch.random.fork_rng(devices=()):  # a sampler may pick a part of the data, such as that for training
            indices = sorted(index for batch in _every_batch(data) for index in batch)
        return _from_items(data.dataset, indices, data.collate_fn, split)
    if isinstance(data, Sized) and hasattr(data, "__getitem__") and not isinstance(data, IterableDataset):
        return _from_items(data, range(len(data)), default_collate, split)
    if not isinstance(data, Iterable):
        raise CodecError("a Dataset must have a length, or be an IterableDataset")
    return _Stream(DataLoader(data, batch_size=_STREAMED) if isinstance(data, IterableDataset) else data, split)


def _every_batch(loader: DataLoader[Any]) -> Iterable[Iterable[Any]]:
    """The indices that a loader visits, with those of a short last batch that it would drop."""
    torch.default_generator.manual_seed(0)
    return [loader.sampler] if loader.batch_size else loader.batch_sampler or ()


def _keys(inputs: Any) -> Mapping[Any, Any]:
    return inputs if isinstance(inputs, Mapping) else dict(enumerate([inputs] if isinstance(inputs, str) else inputs))


def _chosen(population: int, count: int, random: np.random.Generator) -> np.ndarray:
    if not population:
        raise CodecError("there are no samples: the data is empty")
    return random.choice(population, min(count, population), replace=False)


def _from_tensors(data: Any, targets: Any, inputs: Inputs) -> Draw:
    sources = checked_tensor("the data", data)
    samples = len(sources) if sources.ndim else 0
    wanted = sources if targets is None else checked_tensor("the targets", targets, samples)
    further = checked_inputs(inputs, samples)

    def draw(count: int, random: np.random.Generator) -> Batch:
        rows = torch.from_numpy(_chosen(samples, count, random))
        return Batch(sources[rows], wanted[rows], {key: value[rows] for key, value in further.items()})

    return draw


def _from_items(dataset: Any, indices: Any, collate: Callable[[Any], Any], split: Callable[[Any], Batch]) -> Draw:
    def draw(count: int, random: np.random.Generator) -> Batch:
        items = [dataset[indices[place]] for place in _chosen(len(indices), count, random).tolist()]
        try:
            return split(collate(items))
        except (TypeError, RuntimeError) as error:
            raise CodecError(f"the data's items do not make a batch of tensors: {error}") from error

    return draw


class _Stream:
    """Batches that can only be read in turn, over and over, cut to the sizes that are asked for."""

    def __init__(self, batches: Iterable[Any], split: Callable[[Any], Batch]) -> None:
        self._batches, self._split = batches, split
        self._rest: list[Batch] = []
        self._reading: Iterator[Any] = iter(())

    def __call__(self, count: int, random: np.random.Generator) -> Batch:
        while sum(len(batch.sources) for batch in self._rest) < count:
            self._rest.append(self._split(self._next()))
        keys, columns = [*self._rest[0].inputs], ([*batch[:2], *batch.inputs.values()] for batch in self._rest)
        parts = [torch.cat(column).tensor_split([count]) for column in zip(*columns, strict=True)]
        drawn, rest = (
            Batch(part[0], part[1], dict(zip(keys, part[2:], strict=True))) for part in zip(*parts, strict=True)
        )
        self._rest = [rest]
        return drawn

    def _next(self) -> Any:
        if (batch := next(self._reading, None)) is None:
            self._reading = iter(self._batches)
            if (batch := next(self._reading, None)) is None:
                raise CodecError("there are no samples: the data is empty, or can be read only once")
        return batch


def _split(items: Any, targets: int | str | None, inputs: Mapping[Any, Any]) -> Batch:
    """The samples are the first tensor of floats. The next is the targets if it has their shape, as a label has not."""
    if not (tensors := tensors_in(items)):
        raise CodecError(f"the data must give tensors, not {items!r:.60}")
    sources, *others = [tensor for tensor in tensors if tensor.is_floating_point()] or tensors
    wanted = others[0] if others and others[0].shape == sources.shape and not inputs else sources

    def part(key: int | str) -> Tensor:
        if isinstance(items, Tensor) or key not in (items if isinstance(items, Mapping) else range(len(items))):
            raise CodecError(f"the data's items have no part {key!r}")
        return checked_tensor(f"part {key!r} of the data", items[key], len(sources))

    further = {name: part(key) for name, key in inputs.items()}
    return Batch(checked_tensor("the data", sources), wanted if targets is None else part(targets), further)
