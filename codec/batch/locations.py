"""Where files are: on this machine, behind an fsspec URL, or on the standard streams."""

import os
import posixpath
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, Self

from codec.errors import CodecError
from codec.support.files import already_exists, reporting, unfinished_name, write_atomically


@dataclass(frozen=True)
class Location(ABC):
    name: str
    """As the user wrote it."""

    def __str__(self) -> str:
        return self.name

    @abstractmethod
    def open(self) -> AbstractContextManager[IO[bytes]]: ...

    @abstractmethod
    def write(self, data: bytes, overwrite: bool) -> None:
        """Write all of `data` or nothing."""

    def exists(self) -> bool:
        return False

    def is_folder(self) -> bool:
        return False


@dataclass(frozen=True)
class Standard(Location):
    def open(self) -> AbstractContextManager[IO[bytes]]:
        return nullcontext(sys.stdin.buffer)

    def write(self, data: bytes, overwrite: bool) -> None:
        if sys.stdout.isatty():
            raise CodecError("the output is binary; redirect it, or name a file with -o")
        with reporting("write", "standard output"):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


@dataclass(frozen=True)
class Stored(Location):
    """A file or folder. It can be sent to another process."""

    path: str
    """Absolute, since a cluster's workers have working directories of their own."""

    def __truediv__(self, relative: str) -> Self:
        return replace(self, name=posixpath.join(self.name, relative), path=posixpath.join(self.path, relative))

    @abstractmethod
    def identity(self) -> str:
        """Equal for two names of one file."""

    @abstractmethod
    def files(self) -> list[str]:
        """Relative names of all the files under this folder."""

    @abstractmethod
    def remove(self) -> None: ...


@dataclass(frozen=True)
class Local(Stored):
    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with reporting("read", self), Path(self.path).open("rb") as file:
            yield file

    def write(self, data: bytes, overwrite: bool) -> None:
        write_atomically(self.path, data, overwrite=overwrite)

    def exists(self) -> bool:
        return os.path.isfile(self.path)  # noqa: PTH113 (pathlib raises where access is denied)

    def is_folder(self) -> bool:
        return os.path.isdir(self.path)  # noqa: PTH112

    def identity(self) -> str:
        return os.path.realpath(self.path)

    def files(self) -> list[str]:
        def fail(error: OSError) -> None:
            if Path(error.filename).name != "lost+found":
                raise CodecError(f"cannot list {error.filename}: {error.strerror}")

        found = (Path(folder, name) for folder, _, names in os.walk(self.path, onerror=fail) for name in names)
        # Opening a named pipe would wait for ever. A broken link stays, to be reported.
        return [path.relative_to(self.path).as_posix() for path in found if path.is_file() or not path.exists()]

    def remove(self) -> None:
        with reporting("remove", self):
            Path(self.path).unlink(missing_ok=True)


@dataclass(frozen=True)
class Remote(Stored):
    system: Any

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with _reaching("read", self):
            file = self.system.open(self.path, "rb")
        with reporting("read", self), file:
            yield file

    def write(self, data: bytes, overwrite: bool) -> None:
        if not overwrite and self.exists():
            raise already_exists(self)
        folder = posixpath.dirname(self.path)
        unfinished = posixpath.join(folder, unfinished_name())
        with _reaching("write", self):
            self.system.makedirs(folder, exist_ok=True)
            try:
                self.system.pipe_file(unfinished, data)
                self.system.mv(unfinished, self.path)
            except OSError:
                if self.system.exists(unfinished):
                    self.system.rm_file(unfinished)
                raise

    def exists(self) -> bool:
        with _reaching("reach", self):
            return self.system.isfile(self.path)

    def is_folder(self) -> bool:
        with _reaching("reach", self):
            return self.system.isdir(self.path)

    def identity(self) -> str:
        return self.system.unstrip_protocol(self.path).removeprefix("file://")

    def files(self) -> list[str]:
        with _reaching("list", self):
            self.system.invalidate_cache()
            return [path.removeprefix(self.path).lstrip("/") for path in self.system.find(self.path)]

    def remove(self) -> None:
        with _reaching("remove", self):
            self.system.rm_file(self.path)


@contextmanager
def _reaching(action: str, location: object) -> Iterator[None]:
    try:
        with reporting(action, location):
            yield
    except CodecError:
        raise
    except Exception as error:  # each file system has errors of its own, and may not be installed
        raise CodecError(f"cannot {action} {location}: {str(error) or type(error).__name__}") from error


def locate(name: str) -> Location:
    if name == "-":
        return Standard(name)
    if "://" not in name:
        return Local(name, Path(name).absolute().as_posix())
    from fsspec import url_to_fs

    with _reaching("reach", name):
        system, path = url_to_fs(name)
    return Remote(name, path, system)
