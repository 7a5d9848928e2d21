"""Where the output of a command on one file goes, and what it must not replace."""

import os
from argparse import Namespace
from pathlib import Path, PurePath

from codec.batch.locations import Location, Stored, local, locate
from codec.batch.operations import SUFFIX
from codec.cli.options import Handler
from codec.errors import CodecError


def output_for(source: Location, given: Location | None, suffix: str) -> Location:
    """The file that the user named or else, in the folder that they named or beside the source, one named after it."""
    if given is not None and not (isinstance(given, Stored) and given.names_folder()):
        return given
    if not isinstance(source, Stored):
        if given is not None:
            raise CodecError(f"standard input has no name to give a file in {given}; name the file with -o")
        return source
    folder, name = source.split()
    if name in ("", ".", ".."):
        raise CodecError(f"{source} has no name to give the output; name a file with -o")
    return (given if isinstance(given, Stored) else folder) / (PurePath(name).stem.removesuffix(suffix) + suffix)


def given_output(name: str | None) -> Location | None:
    return None if name is None else locate(name)


def check_output(source: Location, output: Location, overwrite: bool) -> None:
    """Refuse to replace the source, and any other file unless asked to."""
    if isinstance(source, Stored) and isinstance(output, Stored):
        if output.identity() == source.identity():
            raise CodecError(f"{output} is the source, which is never replaced; name another file with -o")
        if not overwrite and _may_be_original(source.split()[1], output.split()[1]) and output.exists():
            raise CodecError(f"{output} already exists and may be the original; name another file with -o")
    output.check_free(overwrite)


def check_paths(source: Path, output: Path, overwrite: bool) -> None:
    """`check_output` for a plugin's command, which works on local files."""
    check_output(local(str(source)), local(str(output)), overwrite)


def as_private_as(argument: str, handler: Handler) -> Handler:
    """For a command that writes many files, none more widely readable than the source that `argument` names."""

    def run(arguments: Namespace) -> int | None:
        allowed = local(getattr(arguments, argument)).readers().mask(group=None)
        usual = os.umask(0o077)
        os.umask(usual | 0o777 & ~allowed)
        try:
            return handler(arguments)
        finally:
            os.umask(usual)

    return run


def _may_be_original(stream: str, output: str) -> bool:
    """Whether encoding a file called `output` could have given the stream its name."""
    stem, original = PurePath(stream).stem.casefold(), PurePath(output.casefold())
    return original.suffix != SUFFIX and stem in (original.stem, original.name)
