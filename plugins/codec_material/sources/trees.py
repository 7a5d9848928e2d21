"""The files in a folder or a zip archive, behind one interface."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Protocol

from codec import CodecError, LimitError
from codec.support.files import is_hidden, reporting

_DEPTH = 4  # the parent of an unpacked UBO2003 archive: NAME/MANYFILES/view/picture
_MAX_EXPANSION = 200
_HARMLESS_BYTES = 64 << 20


class Tree(Protocol):
    path: Path
    sizes: dict[PurePosixPath, int]
    """Bytes of each file that is not hidden."""

    def open(self, name: PurePosixPath) -> IO[bytes]: ...


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        with reporting("read", path):
            found = (file for depth in range(_DEPTH) for file in path.glob("*/" * depth + "*"))
            names = {PurePosixPath(file.relative_to(path).as_posix()): file for file in found if file.is_file()}
            self.sizes = {name: names[name].stat().st_size for name in sorted(names) if not is_hidden(name)}

    def open(self, name: PurePosixPath) -> IO[bytes]:
        return (self.path / name).open("rb")


class Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        with _naming_the_cause(path):
            self._zip = zipfile.ZipFile(path)
            size = path.stat().st_size
        members = {PurePosixPath(member.filename.replace("\\", "/")): member for member in self._zip.infolist()}
        self._members = {name: member for name, member in members.items() if not (member.is_dir() or is_hidden(name))}
        self.sizes = {name: self._members[name].file_size for name in sorted(self._members)}
        if (expanded := sum(self.sizes.values())) > max(_HARMLESS_BYTES, _MAX_EXPANSION * size):
            raise LimitError(
                f"{path} looks like a zip bomb: its {size:,} bytes expand to {expanded:,}, over {_MAX_EXPANSION} times "
                "as many; if you trust it, store it without compression"
            )

    def open(self, name: PurePosixPath) -> IO[bytes]:
        member = self._members[name]
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile cannot bound the others
            raise CodecError(f"{name} in {self.path} is neither stored nor deflated; unpack the archive first")
        return self._zip.open(member)


@contextmanager
def opened(tree: Tree, name: PurePosixPath) -> Iterator[IO[bytes]]:
    with _naming_the_cause(tree.path / name), tree.open(name) as file:
        yield file


@contextmanager
def _naming_the_cause(path: Path) -> Iterator[None]:
    try:
        with reporting("read", path):
            yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, SyntaxError) as error:
        raise CodecError(f"cannot read {path}: {error or 'it ends early'}") from error
