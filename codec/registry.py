"""Finds plugins through entry points, and imports each on first use."""

import sys
from collections.abc import Callable
from functools import cache, lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import entrypoints

from codec.errors import CodecError
from codec.header import Header
from codec.kinds import kind_of
from codec.model import Model

MODELS = "codec.models"
COMMANDS = "codec.commands"
SUFFIXES = "codec.suffixes"
VIEWERS = "codec.viewers"
DEFAULT_MODELS = "codec.default_models"

_OUR_DISTRIBUTION = "shapley_codec"

Weights = str | PathLike[str] | None


def models() -> list[str]:
    """Names of the installed models."""
    return sorted(_entry_points(MODELS, tuple(sys.path)))


def commands() -> dict[str, Callable[[], Any]]:
    """For each command that a plugin adds, a function that imports it or raises `CodecError`."""
    names = sorted(_entry_points(COMMANDS, tuple(sys.path)))
    return {name: lambda name=name: _load(COMMANDS, "command", name) for name in names}  # type: ignore[misc]


def default_model() -> str:
    """The name of the model that encodes when none is asked for. Installing a plugin never changes it."""
    for name, claims in _entry_points(DEFAULT_MODELS, tuple(sys.path)).items():
        if any(entry.distro.name == _OUR_DISTRIBUTION for entry in claims):
            return name
    raise CodecError("the entry points of shapley-codec name no default model; install it again with pip")


def model_for_suffix(suffix: str) -> str | None:
    """The name of the installed model that takes files such as ".lp", if there is one. No model is imported."""
    return _registered_as(MODELS, _entry_points(SUFFIXES, tuple(sys.path)).get(suffix.lower(), []))


def command_showing(model: str) -> str | None:
    """The name of the command that shows the data of `model`, if there is one. Neither is imported."""
    return _registered_as(COMMANDS, _entry_points(VIEWERS, tuple(sys.path)).get(model, []))


def model_class(name: str) -> type[Model]:
    loaded = _load(MODELS, "model", name)
    if not (isinstance(loaded, type) and issubclass(loaded, Model)):
        raise CodecError(f"the plugin behind the model {name!r} does not give a subclass of codec.model.Model")
    return loaded


def load_model(name: str, weights: Weights = None) -> Model:
    """The model with the given weights, or else with the newest that it bundles."""
    kind = model_class(name)
    path = Path(weights) if weights is not None else next(iter(kind.bundled_weights), None)
    if path is None:
        return _instance(kind, None, None)
    try:
        status = path.stat()
    except OSError as error:
        raise CodecError(f"cannot read the weights {path}: {error.strerror}") from error
    return _instance(kind, path.resolve(), (status.st_ino, status.st_mtime_ns, status.st_size))


def model_for(header: Header, weights: Weights = None) -> Model:
    """The model that wrote a stream."""
    kind = model_class(header.model)
    if kind_of(kind) is not kind_of(header):
        raise CodecError(f"the stream's header does not describe data of the model {header.model!r}")
    candidates: list[Weights] = (
        [weights] if weights is not None or not kind.bundled_weights else [*kind.bundled_weights]
    )
    for candidate in candidates:
        model = load_model(header.model, candidate)
        if model.fingerprint == header.fingerprint:
            return model
    raise CodecError(
        f"the stream was written with other weights (fingerprint {header.fingerprint.hex()}, not "
        f"{model.fingerprint.hex()}); name the weights file that encoded it"
    )


@lru_cache(maxsize=8)
def _instance(kind: type[Model], weights: Path | None, file_version: object) -> Model:
    """`file_version` is part of the key only, so that a file written anew is read anew."""
    return kind(weights)


@cache
def _entry_points(group: str, path: tuple[str, ...]) -> dict[str, list[entrypoints.EntryPoint]]:
    found: dict[str, dict[str, entrypoints.EntryPoint]] = {}
    for entry in entrypoints.get_group_all(group, list(path)):
        # A checkout and its installation list the same object twice, which is no conflict.
        found.setdefault(entry.name, {})[_describe(entry)] = entry
    return {name: list(claims.values()) for name, claims in found.items()}


def _registered_as(group: str, entries: list[entrypoints.EntryPoint]) -> str | None:
    """The name that `group` has for an object to which one of `entries` points."""
    wanted = set(map(_describe, entries))
    installed = _entry_points(group, tuple(sys.path))
    return min((name for name, claims in installed.items() if wanted & set(map(_describe, claims))), default=None)


def _describe(entry: entrypoints.EntryPoint) -> str:
    return f"{entry.module_name}:{entry.object_name}"


def _load(group: str, noun: str, name: str) -> Any:
    installed = _entry_points(group, tuple(sys.path))
    claims = installed.get(name) if isinstance(name, str) else None
    if not claims:
        raise CodecError(f"the {noun} {name!r} is not installed; there are: {', '.join(sorted(installed)) or 'none'}")
    if len(claims) > 1:
        rivals = " and ".join(f"{entry.distro.name if entry.distro else '?'} ({_describe(entry)})" for entry in claims)
        raise CodecError(f"{rivals} claim the {noun} name {name!r}; uninstall all but one")
    try:
        return claims[0].load()
    except (Exception, SystemExit) as error:  # an import can fail in any way, and must break only that plugin
        raise CodecError(f"the {noun} {name!r} ({_describe(claims[0])}) failed to import: {error!r}") from error
