"""The commands `codec render` and `codec view`."""

from __future__ import annotations

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import codec
from codec.cli.options import add_limits, add_output, limits_of, positive
from codec.cli.outputs import check_paths
from codec.support.files import write_atomically
from codec.support.readers import Readers

if TYPE_CHECKING:
    from codec_material.material import Material

_VIEWED_SIDE = 2048


def render(parser: ArgumentParser) -> Callable[[Namespace], None]:
    """Draw a material under a light, or under a light that circles."""
    _add_stream(parser, "a picture, an .hdr file, or with --sweep a .webp, .gif or .png animation")
    axes: dict[str, Any] = {"nargs": 3, "type": float, "metavar": ("X", "Y", "Z")}
    parser.add_argument("--light", default=(-0.5, 0.5, 0.7), help="towards the light: right, up, at the camera", **axes)
    parser.add_argument("--view", default=(0, 0, 1), help="towards the viewer, for a BTF", **axes)
    parser.add_argument("--sweep", type=positive, metavar="FRAMES", help="take the light once round the normal")

    def run(arguments: Namespace) -> None:
        from codec_material import drawing

        output = _output(arguments, ".webp" if arguments.sweep else ".png")
        material = _material(arguments)
        if arguments.sweep:
            data = drawing.sweep_file(material, arguments.light, arguments.view, arguments.sweep, output.suffix)
        else:
            data = drawing.still_file(material, arguments.light, arguments.view, output.suffix)
        _write(arguments, output, data)

    return run


def view(parser: ArgumentParser) -> Callable[[Namespace], None]:
    """Write one HTML page in which the pointer relights a material."""
    _add_stream(parser, "the page to write")
    help = f"shrink a material whose longer side is over this (default: {_VIEWED_SIDE})"
    parser.add_argument("--size", type=positive, default=_VIEWED_SIDE, metavar="TEXELS", help=help)

    def run(arguments: Namespace) -> None:
        from codec_material.viewer import page

        output = _output(arguments, ".html")
        material = _material(arguments)
        html = page(material, Path(arguments.stream).name, shrink=math.ceil(max(material.shape[:2]) / arguments.size))
        _write(arguments, output, html.encode(errors="replace"))

    return run


def _add_stream(parser: ArgumentParser, output_help: str) -> None:
    parser.add_argument("stream", help="a material's .shc file")
    add_output(parser, f"{output_help} (default: beside the stream)")
    parser.add_argument("-k", type=positive, help="use only the first K channels")
    add_limits(parser)


def _output(arguments: Namespace, suffix: str) -> Path:
    stream = Path(arguments.stream)
    output = Path(arguments.output) if arguments.output else stream.parent / (stream.stem + suffix)
    check_paths(stream, output, arguments.overwrite)
    return output


def _write(arguments: Namespace, output: Path, data: bytes) -> None:
    write_atomically(output, data, overwrite=arguments.overwrite, readers=Readers.of(arguments.stream))


def _material(arguments: Namespace) -> Material:
    stream, limits = Path(arguments.stream), limits_of(arguments)
    if (model := codec.inspect(stream, limits=limits).model) != "material":
        raise codec.CodecError(f"{stream} is not a material: its model is {model!r}; use `codec decode`")
    return codec.decode(stream, k=arguments.k, limits=limits)
