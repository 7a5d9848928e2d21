"""Files that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

from codec.errors import CodecError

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


def write_atomically(path: str | os.PathLike[str], data: bytes, *, overwrite: bool = False) -> None:
    """Write `data` under another name, flush it to the disk and rename it. Missing folders are made."""
    path = Path(path)
    with reporting("write", path):
        if path.exists() and not path.is_file():  # renaming would replace a pipe or a device such as /dev/null
            path.write_bytes(data)
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        unfinished = target.with_name(unfinished_name())
        try:
            with unfinished.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, unfinished)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            check_free(path, overwrite)
            unfinished.replace(target)
        finally:
            unfinished.unlink(missing_ok=True)
