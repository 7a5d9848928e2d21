"""Runs an encoder and a decoder on pictures of any size and kind, in bounded memory and without seams.

A picture becomes one colour *layer*, or two if it has alpha or black. Grey goes through the networks as colour. The
layers' latents are stacked one above the other, so every picture has the same channels.
"""

import math
import os
from collections.abc import Iterator
from functools import cache, cached_property, partial
from itertools import product

import numpy as np
import torch
from torch import Tensor, nn

from codec.errors import CodecError
from codec.model import Precedence
from codec.networks.games import LossGame
from codec.networks.task import Task
from codec.planes import Binariser
from codec.planes.memory import map_memory
from codec.shapley.precedence import PartialOrder
from codec.shapley.sampler import sample_once
from codec.support.forks import delaying_forks

_TILE_PIXELS = 768
_SMALLEST = 4  # latents a side that the networks are given, since reflected padding needs room
_LONGEST_REACH = 48
_CROP_PIXELS, _CROPS = 32, 16
_LIVE_TENSORS = 6  # a layer's input, output and reordered copies, and a residual
_TORCH_CACHES = 32 << 20
_PICTURE_BYTES = 6  # for each sample: 16 bits, and the copy that the caller gets

Area = tuple[slice, slice]


def layers_of(components: int) -> list[slice]:
    """The components that make up each layer."""
    colours = 3 if components > 2 else 1
    return [slice(colours), slice(colours, components)][: 1 + (components > colours)]


def as_batch(pixels: np.ndarray) -> Tensor:
    """(..., height, width, 1 or 3) integers as (batch, 3, height, width) from 0 to 1, with colours last in memory."""
    scaled = torch.from_numpy(np.divide(pixels, np.iinfo(pixels.dtype).max, dtype=np.float32))
    return scaled.reshape(-1, *pixels.shape[-3:]).expand(-1, -1, -1, 3).contiguous().permute(0, 3, 1, 2)


class Networks:
    def __init__(self, encoder: nn.Module, decoder: nn.Module, channels: int) -> None:
        self.encoder, self.decoder = (
            network.eval().requires_grad_(False).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
            for network in (encoder, decoder)
        )
        self.channels = channels
        self.stride = stride_of(encoder, decoder, channels)
        side = _SMALLEST * self.stride
        self._encoder_bytes = _largest_tensor(encoder, torch.zeros(1, 3, side, side)) / side**2
        self._decoder_bytes = _largest_tensor(decoder, torch.zeros(1, channels, _SMALLEST, _SMALLEST)) / side**2
        _use_one_thread_after_forks()

    def padded(self, shape: tuple[int, ...]) -> list[int]:
        """The height and width that the networks work on, if the picture is thinner than they can take."""
        return [max(size, _SMALLEST * self.stride) for size in shape[:2]]

    def memory(self, shape: tuple[int, ...], encoding: bool) -> int:
        """The most bytes for a picture, its latents, and one network's work on one tile."""
        channels, rows, columns = self.latent_shape(shape)
        tile = math.prod(
            size + self.stride if size <= _TILE_PIXELS else _TILE_PIXELS + 2 * self._reach * self.stride
            for size in self.padded(shape)
        )
        per_pixel = self._encoder_bytes if encoding else self._decoder_bytes
        networks = _TORCH_CACHES + math.ceil(_LIVE_TENSORS * per_pixel * tile)
        return map_memory(channels, rows * columns) + networks + _PICTURE_BYTES * math.prod(shape)

    def latent_shape(self, shape: tuple[int, ...]) -> tuple[int, int, int]:
        rows, columns = (-(-size // self.stride) for size in shape[:2])
        return self.channels, rows * len(layers_of(shape[2])), columns

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        latents = np.empty(self.latent_shape(pixels.shape), np.float32)
        for layer, maps in self._layers(pixels, latents):
            for area, outer, inner in self._tiles(maps):
                tile = layer[self._in_pixels(outer)]
                sizes = [max(part.stop - part.start, _SMALLEST) * self.stride for part in outer]
                with delaying_forks():  # torch takes locks inside its operations
                    maps[:, *area] = self.encoder(_extended(as_batch(tile), sizes))[0, :, *inner].numpy()
        return latents

    def decode(self, levels: np.ndarray, binariser: Binariser, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        pixels = np.empty(shape, dtype)
        for layer, maps in self._layers(pixels, levels):
            for area, outer, inner in self._tiles(maps):
                latents = torch.from_numpy(binariser.to_latents(maps[:, *outer]))[None]
                latents = _extended(latents, [max(size, _SMALLEST) for size in latents.shape[2:]])
                with delaying_forks():
                    colour = self.decoder(latents.contiguous(memory_format=torch.channels_last))[0].permute(1, 2, 0)
                target = layer[self._in_pixels(area)]
                colour = colour[self._in_pixels(inner)][: len(target), : target.shape[1]]
                colour = colour if target.shape[2] == 3 else colour.mean(2, keepdim=True)
                target[:] = colour.nan_to_num().clamp(0, 1).mul(np.iinfo(dtype).max).round().numpy()
        return pixels

    @delaying_forks()
    def values(self, pixels: np.ndarray, maps: np.ndarray, binariser: Binariser, precedence: Precedence) -> np.ndarray:
        """Shapley values under squared error, from crops that are spread evenly over the picture."""
        layers = list(self._layers(pixels, maps))
        rows, columns = layers[0][1].shape[1:]
        side = max(_CROP_PIXELS // self.stride, _SMALLEST)
        height, width = min(side, rows), min(side, columns)
        count = min(max(rows * columns // side**2, 4), _CROPS)
        # A Fibonacci lattice: evenly down, and by the golden ratio across.
        tops = (np.arange(count) + 0.5) / count * (rows - height + 1)
        lefts = (np.arange(count) * (5**0.5 - 1) / 2 + 0.5) % 1 * (columns - width + 1)
        latents, targets = [], []
        for number, (top, left) in enumerate(zip(tops.astype(int), lefts.astype(int), strict=True)):
            layer, levels = layers[number % 4 == 3 and len(layers) > 1]
            area = slice(top, top + height), slice(left, left + width)
            latents.append(_extended(torch.from_numpy(binariser.to_latents(levels[:, *area]))[None], [side] * 2))
            targets.append(_extended(as_batch(layer[self._in_pixels(area)]), [side * self.stride] * 2))
        task = Task(self.decoder, torch.cat(latents), torch.cat(targets))
        return sample_once(LossGame(task, PartialOrder(self.channels, precedence)))

    def _layers(self, pixels: np.ndarray, latents: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        parts = layers_of(pixels.shape[2])
        return zip((pixels[..., part] for part in parts), np.split(latents, len(parts), axis=1), strict=True)

    def _in_pixels(self, area: Area) -> Area:
        rows, columns = (slice(part.start * self.stride, part.stop * self.stride) for part in area)
        return rows, columns

    def _tiles(self, maps: np.ndarray) -> Iterator[tuple[Area, Area, Area]]:
        """Each tile in latents: its own area, that area with all it depends on, and the first within the second."""
        side = max(1, _TILE_PIXELS // self.stride)

        def split(size: int) -> Iterator[tuple[slice, slice, slice]]:
            reach = self._reach if size > side else 0
            for start in range(0, size, side):
                stop, low = min(start + side, size), max(start - reach, 0)
                yield slice(start, stop), slice(low, min(stop + reach, size)), slice(start - low, stop - low)

        return (tuple(zip(*axes, strict=True)) for axes in product(*map(split, maps.shape[1:])))

    @cached_property
    def _reach(self) -> int:
        """How many latents away either network looks, found by watching a stripe of NaN spread."""
        reach = 0
        for network, planes, unit in ((self.encoder, 3, self.stride), (self.decoder, self.channels, 1)):
            stripe = torch.zeros(1, planes, _SMALLEST * unit, (2 * _LONGEST_REACH + 1) * unit)
            stripe[..., _LONGEST_REACH * unit : (_LONGEST_REACH + 1) * unit] = torch.nan
            for output in (network(stripe), network(stripe.mT).mT):
                touched = output.isnan().flatten(0, 2).any(0).reshape(2 * _LONGEST_REACH + 1, -1).any(1).nonzero()
                reach = max(reach, int((touched - _LONGEST_REACH).abs().max()) if len(touched) else _LONGEST_REACH)
        return -(-reach // _SMALLEST) * _SMALLEST  # tiles stay aligned for networks that downsample further inside


def _largest_tensor(network: nn.Module, batch: Tensor) -> int:
    """In bytes, among the batch and what each layer makes of it."""
    sizes = [batch.nbytes]

    def note(layer: nn.Module, inputs: object, output: object) -> None:
        sizes.append(output.nbytes if isinstance(output, Tensor) else 0)

    layers = (layer for layer in network.modules() if not isinstance(layer, torch.jit.ScriptModule))
    hooks = [layer.register_forward_hook(note) for layer in layers]
    note(network, batch, network(batch))
    for hook in hooks:
        hook.remove()
    return max(sizes)


@cache
def _use_one_thread_after_forks() -> None:
    """Once torch has run on its OpenMP threads, a forked child would wait for them for ever."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=partial(torch.set_num_threads, 1))


def stride_of(encoder: nn.Module, decoder: nn.Module, channels: int) -> int:
    """The pixels along the side of one latent."""
    latents = torch.zeros(2, channels, _SMALLEST, _SMALLEST)
    try:
        with torch.no_grad():
            pictures = decoder(latents)
            stride = pictures.shape[-1] // _SMALLEST
            if pictures.shape != (2, 3, stride * _SMALLEST, stride * _SMALLEST):
                raise ValueError(f"the decoder turns {tuple(latents.shape)} into {tuple(pictures.shape)}")
            if (again := encoder(pictures).shape) != latents.shape:
                raise ValueError(f"the encoder turns {tuple(pictures.shape)} into {tuple(again)}")
    except (RuntimeError, ValueError) as error:
        raise CodecError(f"the networks do not map colour pictures to {channels} channels and back: {error}") from error
    return stride


def _extended(batch: Tensor, sizes: list[int]) -> Tensor:
    """With its last row and column repeated up to `sizes`."""
    rows, columns = (size - old for size, old in zip(sizes, batch.shape[2:], strict=True))
    return nn.functional.pad(batch, (0, columns, 0, rows), "replicate") if rows or columns else batch
