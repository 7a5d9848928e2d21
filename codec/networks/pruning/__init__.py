"""`codec.prune`: narrower copies of an encoder and a decoder.

The layers at the bottleneck are found by experiment, not by reading the networks, so any `forward` will do. Every cut
is checked against the original before it is returned.
"""

import warnings
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from codec.errors import CodecError, CodecWarning
from codec.networks.modules import Network, accepts, copied, is_owned, joined, module_of
from codec.networks.outputs import decoded_in
from codec.networks.pruning import settings
from codec.networks.pruning.decoders import DecoderCut, rotate_decoder, trial
from codec.networks.pruning.encoders import EncoderCut, likely_input
from codec.networks.pruning.probe import describe, refusal
from codec.shapley.ranking import Bottleneck, Ranking

Encoder = TypeVar("Encoder", bound=Network | None)
Decoder = TypeVar("Decoder", bound=Network)


def prune(
    encoder: Encoder,
    decoder: Decoder,
    ranking: Ranking,
    k: int | None = None,
    *,
    coverage: float | None = None,
    error: float | None = None,
    example: Tensor | None = None,
    hook: bool = True,
) -> tuple[Encoder, Decoder]:
    """Copies of the networks with only the best `k` channels, or as many as `ranking.k_for` says.

    The networks are modules, or methods such as `vae.encode` and `vae.decode`; those come back as the same methods of
    one copy. `encoder` may be None. The new pair gives what the old one gives with the other channels at the ranking's
    baseline. Its channels are `ranking.kept(k)`, after the rotation if the ranking has one.

    Where no weights can give exactly that, a hook adds the rest, with a warning; `hook=False` goes without. `example`
    is a batch for the encoder, needed only where the decoder's output does not tell what the encoder takes.
    """
    if [k, coverage, error].count(None) != 2:
        raise CodecError("give one of k, coverage and error")
    if not is_owned(decoder) or not (encoder is None or is_owned(encoder)):
        raise CodecError("the encoder and the decoder must be torch modules, or methods of one, to be pruned")
    if not isinstance(ranking, Ranking) or (bottleneck := ranking.bottleneck) is None:
        raise CodecError("pruning needs the Ranking that codec.rank gave for this decoder")
    kept = ranking.kept(ranking.k_for(coverage, error=error) if k is None else k)
    if len(kept) == bottleneck.channels and bottleneck.rotation is None:
        return copied((encoder, decoder))
    with torch.random.fork_rng(devices=()):
        torch.default_generator.manual_seed(0)
        return _Cut(encoder, decoder, bottleneck, kept, example).pair(hook)


class _Cut:
    def __init__(self, encoder: Any, decoder: Any, bottleneck: Bottleneck, kept: list[int], example: Tensor | None):
        self._channels, self._kept = bottleneck.channels, kept
        rotation = None if bottleneck.rotation is None else torch.tensor(bottleneck.rotation)
        if rotation is not None:
            encoder, decoder = copied((encoder, decoder))
            rotate_decoder(decoder, bottleneck, rotation)
        self._wide, self._encoder = (encoder, decoder), None
        dropped = sorted({*range(self._channels)} - {*kept})
        self._decoder = DecoderCut(decoder, bottleneck, kept, dropped)
        if encoder is not None:
            if example is None:
                example = likely_input(encoder, decoded_in(self._decoder.masked.output))
                if not accepts(encoder, example, {}):  # it may insist on the full size, though the decoder does not
                    example = likely_input(encoder, decoded_in(trial(decoder, bottleneck, shrink=False).output))
            self._encoder = EncoderCut(encoder, example, bottleneck, kept)
            if rotation is not None:
                self._encoder.rotate(encoder, rotation)

    def pair(self, hook: bool) -> tuple[Any, Any]:
        # A class that builds both networks at one width builds the 1x1 convolutions between them at that width too.
        linked = self._decoder.links or (self._encoder and self._encoder.links)
        for fold in (True, False) if linked and not isinstance(self._wide[1], nn.Module) else (False,):
            encoder, decoder = copied(self._wide)
            if self._encoder:
                self._encoder.apply(encoder, fold)
            remainders = self._decoder.apply(decoder, fold)
            module = module_of(decoder)
            handles = [module.get_submodule(name).register_forward_hook(each) for name, each in remainders.items()]
            if not (problem := self._settle(encoder, decoder)):
                break
        if problem:
            raise refusal(problem)
        for owner in joined(encoder, decoder):
            settings.update_configuration(owner, self._channels, self._kept)

        for handle in handles:
            handle.remove()
        if hook and remainders and self._decoder.problem(decoder):
            for name, each in remainders.items():
                module.get_submodule(name).register_forward_hook(each)
            warnings.warn(
                f"no weights of {describe(module, remainders)} can add what the dropped channels did, so a forward hook"
                ' does, and saved weights lack it; for a model that needs none, rank with baseline="neutral", or'
                " prune with hook=False and accept the difference",
                CodecWarning,
                stacklevel=3,
            )
        return encoder, decoder

    def _settle(self, encoder: Any, decoder: Any) -> str | None:
        """Bring the networks' attributes up to date. Returns what is wrong if no guess at them makes the cut exact."""
        problems = []
        for guess in settings.guesses(joined(encoder, decoder), self._channels, self._kept):
            with settings.changing(guess):
                problem = self._decoder.problem(decoder)
                problems.append(problem if problem or not self._encoder else self._encoder.problem(encoder))
            if not problems[-1]:
                settings.change(guess)
                return None
        return problems[0]
