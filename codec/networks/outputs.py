"""Finding the latents or the picture in what a network returns: a tensor, tuple, dict, dataclass or distribution."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from codec.errors import CodecError
from codec.networks.modules import FixedNoise, Network, copied, evaluating

Sample = Callable[[Any], Tensor]
"""Turns an encoder's output into the latents that the decoder is trained on."""

_DEEPEST = 4
_PICTURE = re.compile(r"sample|recon\w*|x_?(hat|rec\w*)|out(put)?|decoded|mean|mu")
_MEAN = re.compile(r"(\w+_)?(mean|mu|loc)(_\w+)?")
_CODE = re.compile(r"z|latents?|code|sample")
_SPREAD = re.compile(r".*(var|std|sigma|scale).*")


def _parts(output: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """`output` and all that it holds, each with its key or attribute in lower case."""
    yield name.lower(), output
    if isinstance(output, Tensor | nn.Module) or depth == _DEEPEST:
        return
    if isinstance(output, Mapping):
        items = list(output.items())
    elif isinstance(output, tuple | list):
        items = list(zip(getattr(output, "_fields", [""] * len(output)), output, strict=True))
    elif dataclasses.is_dataclass(output):
        items = [(field.name, getattr(output, field.name)) for field in dataclasses.fields(output)]
    elif isinstance(output, Distribution):
        items = [("mean", output.mean), ("std", output.stddev)]
    else:
        items = list(getattr(output, "__dict__", {}).items())
    for key, part in items:
        yield from _parts(part, str(key), depth + 1)


def named_tensors(output: Any) -> list[tuple[str, Tensor]]:
    """Those with a row for each sample, it is hoped: a scalar, such as a loss, is left out."""
    return [(name, part) for name, part in _parts(output) if isinstance(part, Tensor) and part.ndim]


def tensors_in(output: Any) -> list[Tensor]:
    return [tensor for _, tensor in named_tensors(output)]


def decoded_in(output: Any, shape: tuple[int, ...] | None = None) -> Tensor:
    """A decoder's main result: its first tensor, but rather one of the targets' `shape`, or one named as such."""
    if isinstance(output, Tensor):
        return output
    if not (parts := named_tensors(output)):
        raise CodecError(f"the decoder must return a tensor with a row for each sample, not {type(output).__name__}")
    return min(parts, key=lambda part: (part[1].shape[1:] != shape, not _PICTURE.fullmatch(part[0])))[1]


def latents_in(output: Any) -> Tensor:
    """An encoder's latents when nothing is sampled: what it calls a mean, or else latents, or else its first tensor."""
    if not (parts := [part for part in named_tensors(output) if part[1].ndim > 1]):
        raise CodecError(f"the encoder must return latents of shape (samples, channels, ...), not {output!r:.60}")
    return min(parts, key=lambda part: (not _MEAN.fullmatch(part[0]), not _CODE.fullmatch(part[0])))[1]


def latents_of(given: Any) -> Any:
    """What `rank` was given as latents, which may be all that an encoder returned."""
    return given if isinstance(given, Tensor | list) or not tensors_in(given) else latents_in(given)


def sampler_for(encoder: Network, example: Tensor) -> Sample:
    """How training gets latents from this encoder, found by looking at what it returns."""
    (trial,), outputs = copied((encoder,)), []
    for level in (0.25, 0.75):
        with evaluating(trial, sampling=True), FixedNoise(level):
            outputs.append(trial(example))
    output, mean = outputs[0], latents_in(outputs[0])
    alike = [(number, *part) for number, part in enumerate(named_tensors(output)) if part[1].shape == mean.shape]
    again = tensors_in(outputs[1])
    if drawn := [number for number, _, tensor in alike if not torch.equal(tensor, again[number])]:
        return lambda output: tensors_in(output)[drawn[0]]
    if any(map(_can_sample, _parts(output))):
        return _from_distribution
    spreads = [part for part in alike if _SPREAD.fullmatch(part[1]) or (len(alike) == 2 and part[1] == "")]
    if not spreads or spreads[-1][2] is mean:
        return latents_in
    number, name, spread = spreads[-1]
    logarithm = name.startswith("ln") or "log" in name or not bool((spread > 0).all())
    power = 1 if ("var" not in name if name else not logarithm) else 0.5

    def sample(output: Any) -> Tensor:
        spread = tensors_in(output)[number]
        return gaussian(latents_in(output), (power * spread).exp() if logarithm else spread**power)

    return sample


def gaussian(mean: Tensor, deviation: Tensor) -> Tensor:
    return mean + deviation * torch.randn_like(mean)


def _can_sample(part: tuple[str, Any]) -> bool:
    return callable(getattr(part[1], "sample", None))


def _from_distribution(output: Any) -> Tensor:
    _, distribution = next(filter(_can_sample, _parts(output)))
    return getattr(distribution, "rsample", distribution.sample)()
