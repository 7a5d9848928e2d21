"""Reads this project's groups of entry points.

Importing `importlib.metadata` and asking it takes about as long as decoding a small picture, in every process.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

_PREFIX = "codec."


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
    texts: dict[str, str] = {}
    for place in path:
        for distribution, notes in _distributions(place):
            if distribution not in texts:  # as with modules, the first on the path hides the others
                with suppress(OSError):
                    texts[distribution] = (notes / "entry_points.txt").read_text(encoding="utf-8", errors="replace")
    return [entry for name, text in texts.items() if _PREFIX in text for entry in _parse(text, name)]


def _distributions(place: str) -> Iterator[tuple[str, Any]]:
    """The name and the folder of metadata of each distribution in a folder or a zip file."""
    folder: Any = Path(place)
    try:
        names = os.listdir(folder)  # noqa: PTH208 (a Path for each name would take most of the scan's time)
    except NotADirectoryError:
        import zipfile

        if not zipfile.is_zipfile(place):
            return
        folder = zipfile.Path(place)
        names = [child.name for child in folder.iterdir()]
    except OSError:
        return
    for name in sorted(names):
        if name.endswith((".dist-info", ".egg-info")) or name == "EGG-INFO":
            stem = (Path(place).name if name == "EGG-INFO" else name).rpartition(".")[0]
            yield stem.partition("-")[0].lower(), folder / name


def _parse(text: str, distribution: str) -> Iterator[EntryPoint]:
    group = ""
    for line in map(str.strip, text.splitlines()):
        if line.startswith("["):
            group = line.strip("[]")
        elif group.startswith(_PREFIX) and "=" in line and not line.startswith(("#", ";")):
            name, _, target = line.partition("=")
            yield EntryPoint(group, name.strip(), "".join(target.partition("[")[0].split()), distribution)
