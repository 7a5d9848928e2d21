"""Readers of measured materials. docs/materials.md lists what each accepts."""

import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from codec import CodecError, Limits
from codec.limits import DEFAULT_LIMITS
from codec.support.files import reporting
from codec_material.sources.arrays import open_arrays, open_npz
from codec_material.sources.bonn import open_btf
from codec_material.sources.capture import Block, Capture
from codec_material.sources.image_set import open_image_set
from codec_material.sources.lp import open_rti
from codec_material.sources.trees import Archive, Folder, Tree

__all__ = ["Block", "Capture", "open_capture"]

_KINDS = "a folder, a .zip, .lp, .btf or .npz file, a dict of arrays, or (images, lights[, views])"


def open_capture(source: Any, limits: Limits = DEFAULT_LIMITS) -> Capture:
    """Check a source's headers and sizes. Its measurements are read later, in blocks."""
    if isinstance(source, Capture):
        return source
    if isinstance(source, Mapping):
        return open_arrays(source, limits)
    if isinstance(source, tuple) and len(source) in (2, 3):
        return open_arrays(dict(zip(("images", "lights", "views"), source, strict=False)), limits)
    if not isinstance(source, str | os.PathLike):
        raise CodecError(f"a material is {_KINDS}; this is {type(source).__name__}")
    path = Path(source)
    with reporting("read", path):
        path.stat()
    if path.is_dir():
        return _open_tree(Folder(path), limits)
    match path.suffix.lower():
        case ".btf" | ".bdi":
            return open_btf(path, limits)
        case ".npz":
            return open_npz(path, limits)
        case ".zip":
            return _open_tree(Archive(path), limits)
        case ".lp":
            folder = Folder(path.parent)
            folder.sizes[PurePosixPath(path.name)] = path.stat().st_size  # even if it is hidden
            return open_rti(folder, PurePosixPath(path.name), limits)
    raise CodecError(f"a material is {_KINDS}; {path} is none of these")


def _open_tree(tree: Tree, limits: Limits) -> Capture:
    found = [name for name in tree.sizes if name.suffix.lower() == ".lp"]
    if not found:
        return open_image_set(tree, limits)
    depth = min(len(name.parts) for name in found)
    first, *others = (name for name in found if len(name.parts) == depth)
    if others:
        raise CodecError(f"{tree.path} holds several .lp files, such as {first} and {others[0]}; give the one to use")
    return open_rti(tree, first, limits)
