"""Where files are: on this machine, behind an fsspec URL, or on the standard streams."""

import errno
import os
import posixpath
import stat
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from types import ModuleType
from typing import IO, Any, ClassVar, Self

from codec.errors import CodecError
from codec.support.files import already_exists, check_free, is_hidden, reporting, unfinished_name, write_atomically
from codec.support.readers import EVERYONE, Readers, common

# These store an object whole or not at all, and have no folders: making one would create the bucket.
_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "oss", "oci", "lakefs"}
_NO_MORE_WRITING = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)
_SMALL_BLOCK = 1 << 15  # fsspec's own blocks take megabytes


class UnwritableError(CodecError):
    """Every other file that is written to the same place would fail too."""


@dataclass(frozen=True)
class Location(ABC):
    name: str
    """As the user wrote it."""

    def __str__(self) -> str:
        return self.name

    @abstractmethod
    def open(self, partly: bool = False) -> AbstractContextManager[IO[bytes]]:
        """With `partly`, it is read only forwards and perhaps not to its end, so little is fetched ahead."""

    @abstractmethod
    def write(self, data: bytes, overwrite: bool, readers: Readers) -> None:
        """Write all of `data` or nothing. Where files have permissions, only `readers` may read it."""

    @abstractmethod
    def readers(self) -> Readers: ...

    def exists(self) -> bool:
        return False

    def is_folder(self) -> bool:
        return False

    def check_free(self, overwrite: bool) -> None:
        if not overwrite and self.exists():
            raise already_exists(self)


@dataclass(frozen=True)
class Standard(Location):
    def open(self, partly: bool = False) -> AbstractContextManager[IO[bytes]]:
        return nullcontext(sys.stdin.buffer)

    def write(self, data: bytes, overwrite: bool, readers: Readers) -> None:
        if sys.stdout.isatty():
            raise CodecError("the output is binary; redirect it, or name a file with -o")
        with reporting("write", "standard output"):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()

    def readers(self) -> Readers:
        """A file that the shell redirects is still a file. A pipe says nothing of where its data came from."""
        return Readers.of(0) if stat.S_ISREG(os.fstat(0).st_mode) else EVERYONE


@dataclass(frozen=True)
class Stored(Location):
    """A file or folder. It can be sent to another process."""

    path: str
    """Absolute, since a cluster's workers have working directories of their own."""

    syntax: ClassVar[ModuleType] = posixpath

    def __truediv__(self, relative: str) -> Self:
        return replace(self, name=self.syntax.join(self.name, relative), path=self.syntax.join(self.path, relative))

    def split(self) -> tuple[Self, str]:
        """The folder that holds this, and its name there."""
        (folder, name), (path, _) = (self._split(text) for text in (self.name, self.path))
        return replace(self, name=folder, path=path), name

    def names_folder(self) -> bool:
        """Whether it is a folder, or ends with a separator as one that is still to be made does."""
        return not self.syntax.basename(self.name) or self.is_folder()

    def _split(self, text: str) -> tuple[str, str]:
        folder, name = self.syntax.split(text)
        return (folder, name) if name else self.syntax.split(folder)

    @abstractmethod
    def identity(self) -> str:
        """Equal for two names of one file."""

    @abstractmethod
    def files(self) -> list[str]:
        """Relative names of all the files under this folder, with "/" between their parts."""

    @abstractmethod
    def remove(self) -> None: ...

    def visible_files(self) -> list[str]:
        """Sorted. The part ".." counts as hidden, so an archive's names cannot lead out of an output folder."""
        return sorted(name for name in self.files() if not is_hidden(PurePath(name)))

    def visitors(self) -> Readers:
        """Who may enter this folder."""
        return EVERYONE


@dataclass(frozen=True)
class Local(Stored):
    syntax: ClassVar[ModuleType] = os.path

    @contextmanager
    def open(self, partly: bool = False) -> Iterator[IO[bytes]]:
        with reporting("read", self), Path(self.path).open("rb") as file:
            yield file

    def write(self, data: bytes, overwrite: bool, readers: Readers) -> None:
        try:
            write_atomically(self.path, data, overwrite=overwrite, readers=readers)
        except CodecError as error:
            if getattr(error.__cause__, "errno", None) in _NO_MORE_WRITING:
                raise UnwritableError(*error.args) from error
            raise

    def readers(self) -> Readers:
        """Of a folder, those who may read all that is visible in it."""
        if os.path.isdir(self.path):  # noqa: PTH112 (pathlib raises where access is denied)
            files = {Path(self.path, name) for name in self.visible_files() if (self / name).exists()}
            paths = {Path(self.path), *files, *(up for file in files for up in file.parents)}
            with reporting("read", self):
                return common(map(Readers.of, paths.difference(Path(self.path).parents)))
        return self.visitors() if self.exists() else EVERYONE

    def visitors(self) -> Readers:
        with reporting("read", self):
            return Readers.of(self.path)

    def exists(self) -> bool:
        return os.path.isfile(self.path)  # noqa: PTH113

    def is_folder(self) -> bool:
        return os.path.isdir(self.identity())  # noqa: PTH112

    def check_free(self, overwrite: bool) -> None:
        check_free(self.path if "://" in self.name else self.name, overwrite)

    def identity(self) -> str:
        return Path(os.path.realpath(self.path)).as_posix()

    def files(self) -> list[str]:
        def fail(error: OSError) -> None:
            if Path(error.filename).name != "lost+found":
                raise CodecError(f"cannot list {error.filename}: {error.strerror}")

        top, found = self.identity(), []
        for folder, _, names in os.walk(top, onerror=fail):
            parts = Path(folder).relative_to(top).parts
            # Opening a named pipe would wait for ever. A broken link stays, to be reported.
            paths = ((name, Path(folder, name)) for name in names)
            found += [posixpath.join(*parts, name) for name, path in paths if path.is_file() or not path.exists()]
        return found

    def remove(self) -> None:
        with reporting("remove", self):
            Path(self.path).unlink(missing_ok=True)


@dataclass(frozen=True)
class Remote(Stored):
    """It calls only those of fsspec's methods that take a name as it is. Others read ?, * and [ as patterns."""

    system: Any
    in_bucket: bool = False
    archive: Local | None = None
    """The local file at the end of a chained URL."""

    @contextmanager
    def open(self, partly: bool = False) -> Iterator[IO[bytes]]:
        # A web server need not honour ranges. With no blocks, it is sent one request, which is dropped half-way.
        block_size = 0 if self.path.startswith(("http://", "https://")) else _SMALL_BLOCK
        with _reaching("read", self):
            file = self.system.open(self.path, "rb", block_size=block_size if partly else None)
        with reporting("read", self), file:
            yield file

    def write(self, data: bytes, overwrite: bool, readers: Readers) -> None:
        if self.in_bucket and "?versionId=" in self.path:
            raise CodecError(f"cannot write {self}: the store would take the end of the name as a version")
        self.check_free(overwrite)
        with _reaching("write", self):
            if self.in_bucket:
                self._put_object(data)
            else:
                self._put_file(data)

    def _put_object(self, data: bytes) -> None:
        try:
            self.system.pipe_file(self.path, data)
        except FileNotFoundError as error:
            raise UnwritableError(f"cannot write {self}: the bucket does not exist") from error

    def _put_file(self, data: bytes) -> None:
        from fsspec import AbstractFileSystem

        folder = posixpath.dirname(self.path)
        self.system.makedirs(folder, exist_ok=True)
        if type(self.system).mv is AbstractFileSystem.mv:  # it cannot rename, and would copy by pattern
            self.system.pipe_file(self.path, data)
            return
        unfinished = posixpath.join(folder, unfinished_name())
        try:
            self.system.pipe_file(unfinished, data)
            self.system.mv(unfinished, self.path)
        except OSError:
            if self.system.exists(unfinished):
                self.system.rm_file(unfinished)
            raise

    def readers(self) -> Readers:
        return self.archive.readers() if self.archive and self.archive.exists() else EVERYONE

    def exists(self) -> bool:
        with _reaching("reach", self):
            return self.system.isfile(self.path)

    def is_folder(self) -> bool:
        with _reaching("reach", self):
            return self.system.isdir(self.path)

    def identity(self) -> str:
        return self.system.unstrip_protocol(self.path)

    def files(self) -> list[str]:
        with _reaching("list", self):
            self.system.invalidate_cache()
            names = (path.removeprefix(self.path).lstrip("/") for path in self.system.find(self.path))
            return [name for name in names if posixpath.basename(name)]  # consoles mark a folder with an empty object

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


def local(name: str) -> Local:
    return Local(name, str(Path(name).absolute()))


def locate(name: str) -> Location:
    if name == "-":
        return Standard(name)
    if "://" not in name:
        return local(name)
    from fsspec import url_to_fs
    from fsspec.implementations.local import LocalFileSystem

    with _reaching("reach", name):
        system, path = url_to_fs(name)
        system.invalidate_cache()
    if type(system) is LocalFileSystem:
        return Local(name, path)
    _, chained, last = name.rpartition("::")
    end = locate(last) if chained else None
    in_bucket = last.partition("://")[0] in _OBJECT_STORES
    return Remote(name, path, system, in_bucket, end if isinstance(end, Local) else None)
