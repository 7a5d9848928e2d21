"""Arguments that several commands share, plugins' commands included."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from dataclasses import fields

from codec.limits import Limits

Handler = Callable[[Namespace], int | None]
"""Runs a command, and returns its exit code or None for 0."""

_LIMITS = {
    "pixels": "pixels in a picture",
    "channels": "channels in a stream",
    "metadata": "bytes of profile, EXIF and XMP",
    "weights": "bytes of weights in a stream",
    "memory": "bytes of memory that a model expects to use",
}


def positive(text: str) -> int:
    if not text.replace("_", "").isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def add_output(parser: ArgumentParser, help: str = "the file to write", required: bool = False) -> None:
    parser.add_argument("-o", "--output", required=required, help=help)
    parser.add_argument("--overwrite", action="store_true", help="replace files that exist")


def add_weights(parser: ArgumentParser) -> None:
    parser.add_argument("--weights", metavar="FILE", help="a .safetensors file in place of the bundled weights")


def add_settings(parser: ArgumentParser) -> None:
    """`dict(arguments.settings)` then holds each setting's text."""

    def setting(text: str) -> tuple[str, str]:
        name, equals, value = text.partition("=")
        if not equals:
            raise ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
        return name.replace("-", "_"), value

    help = "a setting of the model; may be repeated"
    parser.add_argument(
        "--set", dest="settings", type=setting, action="append", default=[], metavar="NAME=VALUE", help=help
    )


def add_limits(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("limits")
    for field in fields(Limits):
        default = f"{field.default:,}" if field.default else "follows --max-pixels"
        help = f"most {_LIMITS.get(field.name, field.name)} (default: {default})"
        group.add_argument(f"--max-{field.name}", type=positive, default=field.default, metavar="N", help=help)


def limits_of(arguments: Namespace) -> Limits:
    return Limits(**{field.name: getattr(arguments, f"max_{field.name}") for field in fields(Limits)})
