"""RTI captures: photographs from one view, and an .lp file that gives the light of each."""

import unicodedata
import warnings
from collections import defaultdict
from pathlib import PurePosixPath

from codec import CodecError, LimitError, Limits
from codec_material.directions import measured
from codec_material.sources.photographs import SUFFIXES, Photographs
from codec_material.sources.trees import Tree, opened

_MAX_BYTES = 4 << 20


def open_rti(tree: Tree, lp: PurePosixPath, limits: Limits) -> Photographs:
    if tree.sizes[lp] > _MAX_BYTES:
        raise LimitError(f"{lp} has {tree.sizes[lp]:,} bytes; an .lp file may have {_MAX_BYTES:,}")
    with opened(tree, lp) as file:
        names, lights = parse_lp(file.read(_MAX_BYTES))
    by_stem = defaultdict(list)
    for name in tree.sizes:
        if name.suffix.lower() in SUFFIXES:
            by_stem[_fold(name.stem)].append(name)
    files = [_find(name, by_stem[_fold(name.stem)], lp, tree) for name in names]
    return Photographs(tree, files, lights, None, limits)


def parse_lp(data: bytes) -> tuple[list[PurePosixPath], list[list[float]]]:
    """A count, then that many lines of a name and x y z."""
    if b"\0" in data:
        raise CodecError("the .lp file is not UTF-8 text; if it is UTF-16, save it again as UTF-8")
    text = data.decode("utf-8-sig", "replace")  # names in another code page matter only in their last part
    lines = [(number, line.strip()) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    first = lines[0][1] if lines else ""
    if not (first.isdecimal() and len(first) < 10 and int(first)):
        raise CodecError(f"an .lp file starts with the number of photographs; this one starts with {first[:60]!r}")
    count, rows = int(first), lines[1:]
    if len(rows) < count:
        raise CodecError(f"the .lp file announces {count} photographs but lists {len(rows)}")
    names, lights = zip(*(_parse_row(number, line) for number, line in rows[:count]), strict=True)
    if len(rows) > count:
        warnings.warn(
            f"the .lp file announces {count} photographs; lines from {rows[count][0]} are ignored", stacklevel=2
        )
    return list(names), list(lights)


def _parse_row(number: int, line: str) -> tuple[PurePosixPath, list[float]]:
    try:
        name, x, y, z = line.rsplit(maxsplit=3)
        light = [float(field.replace(",", ".")) for field in (x, y, z)]
        measured(light, "light")
    except ValueError:
        raise CodecError(f"line {number} of the .lp file is not 'name x y z': {line[:200]!r}") from None
    except CodecError as error:
        raise CodecError(f"line {number} of the .lp file: {error}") from None
    return PurePosixPath(name.strip('"').replace("\\", "/")), light


def _find(name: PurePosixPath, candidates: list[PurePosixPath], lp: PurePosixPath, tree: Tree) -> PurePosixPath:
    """Names often hold another computer's folders, letter case or suffix. Only files in `tree` are ever opened."""

    def likeness(file: PurePosixPath) -> tuple[bool, bool, int, bool, bool]:
        folders = zip(reversed(name.parent.parts), reversed(file.parent.parts), strict=False)
        shared = sum(_fold(a) == _fold(b) for a, b in folders)
        same_name = _fold(file.name) == _fold(name.name)
        return file == lp.parent / name, same_name, shared, file.parent == lp.parent, file.name == name.name

    if not candidates and "\ufffd" in name.name:
        raise CodecError(f"the name {name.name!r} in {lp} is not UTF-8; save the file again as UTF-8")
    if not candidates:
        advice = "; if the photographs lie elsewhere, give the folder that holds both" if name.parent.parts else ""
        raise CodecError(f"the photograph {name.name!r}, which {lp} lists, is missing from {tree.path}{advice}")
    best, *others = sorted(candidates, key=likeness, reverse=True)
    if others and likeness(others[0]) == likeness(best):
        raise CodecError(f"{name.name!r} in {lp} could be {best} or {others[0]}; write its path in the .lp file")
    return best


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
