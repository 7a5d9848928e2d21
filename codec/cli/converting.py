"""The commands `encode`, `decode` and `truncate`."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import asdict, replace
from pathlib import Path, PurePath
from typing import Any

from codec.batch.growth import advice
from codec.batch.locations import Location, Stored, locate
from codec.batch.operations import SUFFIX, Decode, Encode, Operation, Truncate
from codec.cli.options import Handler, add_limits, add_output, add_settings, add_weights, limits_of, positive
from codec.cli.outputs import check_output, given_output, output_for
from codec.cli.terminal import tell
from codec.errors import CodecError
from codec.registry import default_model
from codec.targets import Target
from codec.viewport import Viewport


def encode(parser: ArgumentParser) -> Handler:
    """Compress a picture, a folder of pictures, or the data that another model takes.

    With no target, the stream holds every channel, which by default gives back every sample. It can be cut later.
    """
    _add_paths(parser, "a picture", f"by default, the source's name with the suffix {SUFFIX}")
    targets = _add_targets(parser, required=False)
    targets.add_argument("--psnr", type=float, metavar="DB", help="at least this PSNR")
    targets.add_argument("--max-error", type=float, metavar="N", help="no sample is off by more than N")
    parser.add_argument("--model", default=default_model(), help="one of `codec models` (default: %(default)s)")
    parser.add_argument("--preset", metavar="NAME", help="other bundled weights: fast decodes sooner, in more bytes")
    add_weights(parser)
    parser.add_argument("--metric", default="mse", help="what the bytes are spent on: mse (default) or perceptual")
    parser.add_argument("--importance", metavar="FILE", help="a grey picture that is brightest where quality matters")
    parser.add_argument("--frame", type=int, metavar="N", help="the frame or page to take, from 0")
    parser.add_argument("--keep-metadata", action="store_true", help="keep EXIF and XMP, which can hold a location")
    add_settings(parser)
    _add_batches_and_limits(parser)

    def run(arguments: Namespace) -> int:
        options = asdict(Target(arguments.k, arguments.max_bytes, arguments.bpp, arguments.psnr, arguments.max_error))
        options |= {name: getattr(arguments, name) for name in ("preset", "metric", "frame", "keep_metadata")}
        options |= {name: _absolute(getattr(arguments, name)) for name in ("weights", "importance")}
        operation = Encode(limits_of(arguments), options, arguments.model, dict(arguments.settings))
        return _convert(operation, arguments, replace(operation, options=options | {"progress": not arguments.quiet}))

    return run


def decode(parser: ArgumentParser) -> Handler:
    """Turn a stream, any start of one, or a folder of them into pictures.

    PNG and TIFF files keep 16 bits. An array that is no picture is written as .npy.
    """
    _add_paths(parser, "a stream", "its suffix names the format; by default, a .png beside the source")
    parser.add_argument("-k", "--k", type=int, metavar="N", help="read only the first N channels")
    parser.add_argument("--reduce", type=int, default=1, metavar="N", help="divide each side by 2, 4, 8, 16 or 32")
    parser.add_argument(
        "--box", type=_box, metavar="L,T,R,B", help="crop to left,top,right,bottom, in full-size pixels"
    )
    parser.add_argument("--format", metavar="SUFFIX", help="png, tif, jpg and so on, for a folder or standard output")
    parser.add_argument("--quality", type=int, metavar="N", help="of a JPEG, WebP or AVIF file, 0 to 100 (default: 95)")
    add_weights(parser)
    parser.add_argument("--salvage", action="store_true", help="decode a damaged stream up to the damage")
    _add_batches_and_limits(parser)

    def run(arguments: Namespace) -> int:
        options = {"k": Target(arguments.k).k, "weights": _absolute(arguments.weights), "salvage": arguments.salvage}
        viewport = Viewport(arguments.box, arguments.reduce)
        options |= {"box": viewport.box, "reduce": viewport.reduce}
        operation = Decode(limits_of(arguments), options, _suffix_to_decode_to(arguments), arguments.quality)
        return _convert(operation, arguments)

    return run


def truncate(parser: ArgumentParser) -> Handler:
    """Cut a stream, or a folder of them, to fewer channels or bytes."""
    _add_paths(parser, "a stream", "the shorter stream", required=True)
    _add_targets(parser, required=True)
    _add_batches_and_limits(parser)

    def run(arguments: Namespace) -> int:
        target = Target(arguments.k, arguments.max_bytes, arguments.bpp)
        options = {"k": target.k, "max_bytes": target.max_bytes, "bpp": target.bpp}
        return _convert(Truncate(limits_of(arguments), options), arguments)

    return run


def _add_paths(parser: ArgumentParser, source: str, output: str, required: bool = False) -> None:
    parser.add_argument("source", help=f"{source}, a folder, an fsspec URL, or - for standard input")
    add_output(parser, f"a file, a folder, a URL, or - for standard output; {output}", required)
    parser.add_argument("-q", "--quiet", action="store_true", help="print only errors and warnings")


def _add_targets(parser: ArgumentParser, required: bool) -> Any:
    group = parser.add_argument_group("target (one of)").add_mutually_exclusive_group(required=required)
    group.add_argument("-k", "--k", type=int, metavar="N", help="the best N channels")
    group.add_argument("--max-bytes", type=int, metavar="N", help="at most N bytes")
    group.add_argument("--bpp", type=float, metavar="X", help="at most X bits a pixel")
    return group


def _add_batches_and_limits(parser: ArgumentParser) -> None:
    folders = parser.add_argument_group("folders")
    folders.add_argument("--update", action="store_true", help="replace the stale outputs of an earlier batch")
    group = folders.add_mutually_exclusive_group()
    group.add_argument("-j", "--workers", type=positive, metavar="N", help="processes to use (default: one a core)")
    group.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster with this scheduler")
    add_limits(parser)


def _box(text: str) -> tuple[int, ...]:
    try:
        left, top, right, bottom = map(int, text.replace(",", " ").split())
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not four whole numbers, as in 0,0,256,256") from None
    return left, top, right, bottom


def _absolute(path: str | None) -> str | None:
    return path and str(Path(path).absolute())


def _suffix_to_decode_to(arguments: Namespace) -> str | None:
    if arguments.format:
        return "." + arguments.format.lower().removeprefix(".")
    output = given_output(arguments.output)
    if not isinstance(output, Stored) or output.names_folder() or locate(arguments.source).is_folder():
        return None
    return PurePath(output.split()[1]).suffix.lower() or None


def _convert(operation: Operation, arguments: Namespace, alone: Operation | None = None) -> int:
    """`alone` stands in for `operation` where the source is no batch."""
    source = locate(arguments.source)
    if isinstance(source, Stored) and source.is_folder():
        from codec.cli.batches import convert_folder

        if (status := convert_folder(operation, source, arguments)) is not None:
            return status
    if arguments.update:
        raise CodecError("--update is for a batch of files, of which a record is kept")
    _convert_one(alone or operation, source, arguments)
    return 0


def _convert_one(operation: Operation, source: Location, arguments: Namespace) -> None:
    def checked_output(suffix: str) -> Location:
        output = output_for(source, given_output(arguments.output), suffix)
        check_output(source, output, arguments.overwrite)
        return output

    if not isinstance(operation, Decode):  # a fit takes minutes: refuse first
        checked_output(SUFFIX)
    product = operation.run(source)
    output = checked_output(product.suffix)
    output.write(product.data, arguments.overwrite, source.readers())
    for warning in product.warnings:
        tell(f"codec: {source}: {warning}")
    if product.growth and not arguments.quiet:
        tell(f"codec: {source}: {advice([product.growth])}")
    if isinstance(output, Stored) and not arguments.quiet:
        tell(f"{output}: {len(product.data):,} bytes")
