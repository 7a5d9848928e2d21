"""The kernels of one package, in each form between source and machine code. A form is made only if it is not stored."""

import os
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from pathlib import Path

from codec.compiled.processors import Processor, triple_of
from codec.errors import CodecError
from codec.support.files import reporting, write_atomically

BUILT = "_built"
"""The folder, in a package of kernels, that the build fills."""
CACHE_VARIABLE = "CODEC_CACHE"

_CHECK_BYTES = 4


class Library:
    def __init__(self, package: str, building: bool = False) -> None:
        """What is made goes to the user's cache or, while `building`, into the package."""
        self.package, self._building = package, building
        self._source = Path(str(import_module(package).__file__))
        self.folder = self._source.with_name(BUILT)

    def machine_code(self, processor: Processor) -> bytes:
        """An object file."""
        form = f"{processor.name}.{triple_of(processor)}.o"
        return self._stored(form, lambda: self._run("generate", processor.name, self.optimised(processor)))

    def optimised(self, processor: Processor) -> bytes:
        return self._stored(f"{processor.name}.bc", lambda: self._run("optimise", processor.name, self.portable()))

    def portable(self) -> bytes:
        return self._stored("portable.bc", lambda: self._run("lower", self.package, b""))

    @cached_property
    def prefix(self) -> str:
        """Starts the name of each stored form, and changes with the source."""
        own = self._source.parent.glob("*.py") if self._source.stem == "__init__" else [self._source]
        source = b"".join(path.read_bytes() for path in (*sorted(own), *sorted(Path(__file__).parent.glob("*.py"))))
        return f"{self.package}.{zlib.crc32(source):08x}{zlib.adler32(source):08x}."

    def _run(self, step: str, name: str, earlier: bytes) -> bytes:
        import subprocess

        command = [sys.executable, "-P", "-m", "codec.compiled.toolchain", step, name]
        variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        with reporting("compile the kernels of", self.package):
            result = subprocess.run(command, input=earlier, env=variables, capture_output=True, check=False)
        if result.returncode:
            failure = CodecError(f"cannot compile the kernels of {self.package}: the step {step!r} failed")
            raise failure from RuntimeError(result.stderr.decode(errors="replace"))
        return result.stdout

    def _stored(self, form: str, make: Callable[[], bytes]) -> bytes:
        name = self.prefix + form
        if data := _read(self.folder / name):
            return data
        if self._building:
            return _write(self.folder / name, make())
        if data := _read(_cache_folder() / name):
            return data
        data = make()
        with suppress(CodecError):  # a cache that is full or read-only costs time, and nothing else
            _write(_cache_folder() / name, data)
        return data


def _cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("shapley-codec", appauthor=False))


def _read(path: Path) -> bytes | None:
    """None for a file that is missing or damaged: LLVM would crash on that, or run it."""
    with suppress(OSError):
        checked = path.read_bytes()
        data = checked[:-_CHECK_BYTES]
        if _with_check(data) == checked:
            return data
    return None


def _write(path: Path, data: bytes) -> bytes:
    write_atomically(path, _with_check(data), overwrite=True)
    return data


def _with_check(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(_CHECK_BYTES)
