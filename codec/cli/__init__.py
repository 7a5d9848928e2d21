"""The `codec` command.

A command is a function that adds its arguments to a parser and returns the handler of the parsed arguments. The first
line of its docstring is its help. Its module imports nothing heavy at the top, since `--help` loads every command.
"""

import argparse
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import NoReturn

from codec.batch import collect_garbage_seldom
from codec.batch.notices import warnings_to
from codec.cli.options import Handler
from codec.cli.terminal import tell
from codec.errors import CodecError
from codec.registry import commands

Command = Callable[[argparse.ArgumentParser], Handler]

_MODULES = {
    "encode": "converting",
    "decode": "converting",
    "truncate": "converting",
    "inspect": "describing",
    "models": "describing",
    "train": "training",
    "rank": "ranking",
    "width": "ranking",
}
_INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        tell(f"{self.prog}: {message} (see {self.prog} --help)")
        raise SystemExit(2)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit code."""
    if arguments is None:
        collect_garbage_seldom()
        # numpy's idle threads would spin for as long as a short command lasts, on the cores that the kernels want.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # 2 ** 20 cycles
        arguments = sys.argv[1:]
    arguments = arguments or ["--help"]
    try:
        parsed = build_parser(arguments[0]).parse_args(arguments)
        with warnings.catch_warnings(), warnings_to(lambda message: tell(f"codec: {message}")):
            status = parsed.handler(parsed)
        sys.stdout.flush()
        return status or 0
    except CodecError as error:
        if isinstance(error.__cause__, BrokenPipeError):
            return _reader_left()
        tell(f"codec: {error}")
    except BrokenPipeError:
        return _reader_left()
    except OSError as error:
        tell(f"codec: {error}")
    except MemoryError:
        tell("codec: out of memory")
    except KeyboardInterrupt:
        tell("codec: interrupted")
        return _INTERRUPTED
    return 1


def build_parser(wanted: str = "") -> argparse.ArgumentParser:
    """The parser of the command `wanted` or, if there is none of that name, of them all."""
    parser = _Parser(
        prog="codec",
        description="Compression that stores the most valuable channels first, so one file can be cut to any size.",
        epilog="`codec COMMAND --help` describes a command.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    loaders: dict[str, Callable[[], Command]] = {name: partial(_built_in, name) for name in _MODULES}
    if wanted not in loaders:
        loaders |= {name: load for name, load in commands().items() if name not in loaders}
    for name in [wanted] if wanted in loaders else loaders:
        try:
            command = loaders[name]()
        except CodecError as error:
            if name == wanted:
                raise
            subparsers.add_parser(name, help=f"unavailable: {error}".replace("%", "%%"))
            continue
        description = command.__doc__ or ""
        summary = description.partition("\n")[0].replace("%", "%%")
        subparser = subparsers.add_parser(name, help=summary, description=description, allow_abbrev=False)
        if name == wanted:
            subparser.set_defaults(handler=command(subparser))
    return parser


def _built_in(name: str) -> Command:
    return getattr(import_module(f"codec.cli.{_MODULES[name]}"), name)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("shapley-codec", version("shapley-codec"))
        parser.exit()


def _reader_left() -> int:
    """End quietly, as in `codec ... | head`. The interpreter's last flush must not meet the closed pipe."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 1
