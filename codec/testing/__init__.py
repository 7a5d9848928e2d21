"""The conformance suite: call `check_model` from a plugin's tests."""

from collections.abc import Iterable
from typing import Any

from codec.errors import CodecError
from codec.kinds import kind_of
from codec.registry import ModelChoice, Weights, load_model, model_name
from codec.testing.promises import PROMISES, PROMISES_OF_EVERY_SOURCE
from codec.testing.trial import Trial, sample_pictures

__all__ = ["check_model"]


def check_model(
    model: ModelChoice, sources: Iterable[Any] | None = None, *, weights: Weights = None, **settings: Any
) -> None:
    """Raise `AssertionError` if `model`, a name or a class, breaks the contract in `codec.model`, naming the promise.

    `sources` are small inputs; the first gets the most checks. A picture model needs none, and is then tried on
    pictures of awkward sizes and of every kind. `settings` go to `encode`.
    """
    plugin, name = load_model(model, weights, settings.get("preset")), model_name(model)
    chosen = list((sample_pictures(plugin.exact) if kind_of(plugin).is_picture else ()) if sources is None else sources)
    if not chosen:
        raise CodecError(f"give at least one small source to check the model {name!r} on")
    for number, source in enumerate(chosen):
        trial = Trial(source, model, weights, settings)
        for promise in PROMISES_OF_EVERY_SOURCE if number else PROMISES:
            try:
                promise(trial)
            except Exception as error:  # however a model fails, say what was asked of it
                shape = f" ({source.dtype}, {source.shape})" if hasattr(source, "dtype") else ""
                raise AssertionError(
                    f"the model {name!r} breaks the promise that {promise.__name__.replace('_', ' ')}, on source"
                    f" {number}{shape}: {error if isinstance(error, AssertionError) else repr(error)}"
                ) from error
