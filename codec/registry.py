"""Finds plugins through entry points, and imports each on first use."""

import sys
from collections.abc import Callable
from functools import lru_cache, partial, reduce
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from codec.errors import CodecError, DamagedStreamError
from codec.header import Header
from codec.model import Model
from codec.support.entry_points import EntryPoint, entry_points
from codec.support.forks import delaying_forks

MODELS = "codec.models"
COMMANDS = "codec.commands"
SUFFIXES = "codec.suffixes"
VIEWERS = "codec.viewers"
DEFAULT_MODELS = "codec.default_models"

_OUR_DISTRIBUTION = "shapley_codec"
_LEVEL_TYPES = ("u0", "u1", "u2")  # the first is that of data that is no picture

Weights = str | PathLike[str] | None
ModelChoice = str | type[Model]
"""The name of an installed model, or a model's class, which need not be installed."""


def models() -> list[str]:
    """Names of the installed models."""
    return _names(MODELS)


def commands() -> dict[str, Callable[[], Any]]:
    """For each command that a plugin adds, a function that imports it or raises `CodecError`."""
    return {name: partial(_load, COMMANDS, "command", name) for name in _names(COMMANDS)}


def default_model() -> str:
    """The name of the model that encodes when none is asked for. Installing a plugin never changes it."""
    for entry in entry_points(DEFAULT_MODELS):
        if entry.distribution == _OUR_DISTRIBUTION:
            return entry.name
    raise CodecError("the entry points of shapley-codec name no default model; install it again with pip")


def model_for_suffix(suffix: str) -> str | None:
    """The name of the installed model that takes files such as ".lp", if there is one. No model is imported."""
    return _registered_as(MODELS, _claims(SUFFIXES, suffix.lower()))


def command_showing(model: str) -> str | None:
    """The name of the command that shows the data of `model`, if there is one. Neither is imported."""
    return _registered_as(COMMANDS, _claims(VIEWERS, model))


def model_class(model: ModelChoice) -> type[Model]:
    found = _load(MODELS, "model", model) if isinstance(model, str) else model
    if not (isinstance(found, type) and issubclass(found, Model)):
        raise CodecError(f"the model {model!r} is neither the name of a subclass of codec.model.Model nor such a class")
    return found


def model_name(model: ModelChoice) -> str:
    """The name that the model writes into its streams."""
    return model if isinstance(model, str) else _names_of(model_class(model))[0]


def load_model(model: ModelChoice, weights: Weights = None, preset: str | None = None) -> Model:
    """The model with the given weights or those of a preset, or else with the newest that it bundles."""
    kind = model_class(model)
    if kind.__abstractmethods__:
        raise CodecError(f"the model {kind.__name__} does not define {', '.join(sorted(kind.__abstractmethods__))}")
    if preset is not None:
        if weights is not None:
            raise CodecError("give a preset or weights, not both: a preset is a choice of weights")
        if not isinstance(preset, str) or preset not in kind.preset_weights:
            known = ", ".join(kind.preset_weights) or "none"
            raise CodecError(f"the model {model_name(model)!r} has no preset {preset!r}; its presets are: {known}")
        weights = kind.preset_weights[preset]
    path = Path(weights) if weights is not None else next(iter(kind.bundled_weights), None)
    if path is None:
        return _instance(kind, None, None)
    try:
        status = path.stat()
    except OSError as error:
        raise CodecError(f"cannot read the weights {path}: {error.strerror}") from error
    return _instance(kind, path.resolve(), (status.st_ino, status.st_mtime_ns, status.st_size))


def model_for(header: Header, weights: Weights = None, model: ModelChoice | None = None) -> Model:
    """The model that wrote a stream. That is the installed one of the stream's name, unless `model` is given."""
    kind = model_class(header.model if model is None else model)
    if model is not None and header.model not in ([model] if isinstance(model, str) else _names_of(kind)):
        raise CodecError(f"the stream was written by the model {header.model!r}, not {model_name(model)!r}")
    candidates: list[Weights] = (
        [weights] if weights is not None or not kind.bundled_weights else [*kind.bundled_weights]
    )
    for candidate in candidates:
        loaded = load_model(kind, candidate)
        if loaded.fingerprint == header.fingerprint:
            if not loaded.exact and header.dtype not in _LEVEL_TYPES:
                raise DamagedStreamError(f"the stream is damaged: its model codes no samples of {header.dtype}")
            return loaded
    raise CodecError(
        f"the stream was written with other weights (fingerprint {header.fingerprint.hex()}, not "
        f"{loaded.fingerprint.hex()}); name the weights file that encoded it"
    )


@lru_cache(maxsize=8)
def _instance(kind: type[Model], weights: Path | None, file_version: object) -> Model:
    """`file_version` is part of the key only, so that a file written anew is read anew."""
    with delaying_forks():
        return kind(weights)


def _names_of(kind: type[Model]) -> list[str]:
    """The names that a class reads, beginning with the one that it writes. It never writes another model's name."""
    registered = []
    for entry in entry_points(MODELS):
        module, _, attributes = entry.target.partition(":")
        if (
            reduce(lambda owner, name: getattr(owner, name, None), attributes.split("."), sys.modules.get(module))
            is kind
        ):
            registered.append(entry.name)
    short, full = (kind.__name__.removesuffix("Model") or kind.__name__).lower(), f"{kind.__module__}.{kind.__name__}"
    return [*registered, *([full, short] if short in models() else [short, full])]


def _names(group: str) -> list[str]:
    return sorted({entry.name for entry in entry_points(group)})


def _claims(group: str, name: str) -> list[EntryPoint]:
    """Two distributions that point to the same object make one claim."""
    return list({entry.target: entry for entry in entry_points(group) if entry.name == name}.values())


def _registered_as(group: str, claims: list[EntryPoint]) -> str | None:
    """The name that `group` has for an object to which one of `claims` points."""
    targets = {claim.target for claim in claims}
    return min((entry.name for entry in entry_points(group) if entry.target in targets), default=None)


def _load(group: str, noun: str, name: str) -> Any:
    claims = _claims(group, name)
    if not claims:
        raise CodecError(f"the {noun} {name!r} is not installed; there are: {', '.join(_names(group)) or 'none'}")
    if len(claims) > 1:
        rivals = " and ".join(f"{claim.distribution} ({claim.target})" for claim in claims)
        raise CodecError(f"{rivals} claim the {noun} name {name!r}; uninstall all but one")
    module, _, attributes = claims[0].target.partition(":")
    try:
        return reduce(getattr, attributes.split("."), import_module(module))
    except (Exception, SystemExit) as error:  # an import can fail in any way, and must break only that plugin
        raise CodecError(f"the {noun} {name!r} ({claims[0].target}) failed to import: {error!r}") from error
