"""This project's groups of entry points. `importlib.metadata` would add as much to each process as a small decode."""

import sys
from functools import cache
from typing import NamedTuple

import entrypoints


class EntryPoint(NamedTuple):
    group: str
    name: str
    target: str
    """The object, as `module:attribute`."""
    distribution: str


def entry_points(group: str) -> list[EntryPoint]:
    """Those of `group` in the distributions on `sys.path`."""
    return [entry for entry in _scan(tuple(sys.path)) if entry.group == group]


@cache
def _scan(path: tuple[str, ...]) -> list[EntryPoint]:
    return [
        EntryPoint(group, name, "".join(target.partition("[")[0].split()), distribution.name.lower())
        for groups, distribution in entrypoints.iter_files_distros(list(map(str, path)))
        for group in groups.sections()
        if group.startswith("codec.")
        for name, target in groups[group].items()
    ]
