"""UBO2003 and ATRIUM: pictures whose names hold their angles, as in '00008 tl000 pl000 tv030 pv030.jpg'."""

import re
from pathlib import PurePosixPath

import numpy as np

from codec import CodecError, Limits
from codec_material.directions import from_angles
from codec_material.sources.photographs import SUFFIXES, Photographs
from codec_material.sources.trees import Tree

_TAGS = [re.compile(rf"(?<![a-z]){tag}(\d{{1,3}})(?!\d)", re.IGNORECASE) for tag in ("tl", "pl", "tv", "pv")]


def open_image_set(tree: Tree, limits: Limits) -> Photographs:
    files: dict[tuple[int, ...], PurePosixPath] = {}
    for name in tree.sizes:
        angles = tuple(int(match[1]) for tag in _TAGS if (match := tag.search(name.stem)))
        if len(angles) == len(_TAGS) and name.suffix.lower() in SUFFIXES:
            if angles in files:
                raise CodecError(f"{files[angles]} and {name} have the same angles; give one material at a time")
            files[angles] = name
    if not files:
        raise CodecError(f"{tree.path} holds no .lp file, and no picture named like 'tl015 pl060 tv030 pv090.jpg'")
    ordered = sorted(files)
    radians = np.radians(ordered).T
    return Photographs(
        tree, [files[key] for key in ordered], from_angles(*radians[:2]), from_angles(*radians[2:]), limits
    )
