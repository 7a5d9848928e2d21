"""Files that appear whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath
from typing import IO

from codec.errors import CodecError
from codec.support.readers import EVERYONE, Readers, common

UNFINISHED = ".codec-*.part"
"""What a file is called until it is whole. Only a killed process leaves one behind."""


def is_hidden(relative: PurePath) -> bool:
    return any(part.startswith(".") for part in relative.parts)


def unfinished_name() -> str:
    return UNFINISHED.replace("*", os.urandom(8).hex())


@contextmanager
def reporting(action: str, path: object) -> Iterator[None]:
    """Turn the system's errors into ones that say what failed, on which file and why."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error) or type(error).__name__
        raise CodecError(f"cannot {action} {path}: {cause}") from error


def already_exists(path: object) -> CodecError:
    return CodecError(f"{path} already exists; pass --overwrite to replace it")


def check_free(path: str | os.PathLike[str], overwrite: bool) -> None:
    """Refuse an output that would replace a file unasked. Call it before long work; writing checks again."""
    if os.path.isdir(path):  # noqa: PTH112 (pathlib raises where access is denied)
        raise CodecError(f"{path} is a folder; name a file")
    if os.path.isfile(path) and not overwrite:  # noqa: PTH113
        raise already_exists(path)


def write_atomically(
    path: str | os.PathLike[str], data: bytes, *, overwrite: bool = False, readers: Readers = EVERYONE
) -> None:
    """Write `data` under another name, flush it to the disk and rename it. Missing folders are made.

    At no moment can anyone read it who is not among `readers`, or who could not read the file that it replaces.
    """
    path = Path(path)
    with reporting("write", path):
        if path.exists() and not path.is_file():  # renaming would replace a pipe or a device such as /dev/null
            path.write_bytes(data)
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        unfinished = target.with_name(unfinished_name())
        try:
            with _create(unfinished, target, readers) as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            check_free(path, overwrite)
            unfinished.replace(target)
        finally:
            unfinished.unlink(missing_ok=True)


def _create(path: Path, replaced: Path, readers: Readers) -> IO[bytes]:
    """A new file, with the permissions of `replaced` or else the usual ones, as far as `readers` allows."""
    replacing = replaced.exists()
    mode = stat.S_IMODE(replaced.stat().st_mode) if replacing else 0o666
    if replacing:
        readers = common([readers, Readers.of(replaced)])
    group = readers.group
    if group is not None:
        # Only making a file shows which group it gets, and narrowing it afterwards would be too late.
        path.touch(0o600, exist_ok=False)
        group = path.stat().st_gid
        path.unlink()
    mode &= readers.mask(group)
    file = open(path, "xb", opener=partial(os.open, mode=mode))  # noqa: SIM115
    if replacing:
        path.chmod(mode)  # whatever the umask is
    return file
