"""Compiled kernels. All of them compute in integers, so every machine gets the same bits and the same pixels."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba import extending

# numba renews a cached kernel only when the kernel's own file changes, yet a kernel holds code from its sibling files.
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))
# Kernels allocate nothing, so they can do without reference counts, which cost an atomic operation each.
_SHARED_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def _compiler(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    def compile_on_first_use(function: Callable[..., Any]) -> Any:
        function.__qualname__ += f"_{_SOURCES:08x}"
        return numba.njit(function, **_SHARED_OPTIONS, **options)

    return compile_on_first_use


kernel = _compiler(cache=True, nogil=True)
"""For a function that Python calls."""

helper = _compiler(no_cpython_wrapper=True)
"""For a function that only kernels call."""

inline = _compiler(no_cpython_wrapper=True, forceinline=True)
"""For a small helper in an inner loop."""

intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic
"""For a function that is written in LLVM's terms."""


def typed_once(compiled: Any) -> Callable[..., Any]:
    """For a kernel whose argument types never change: finding them in nested tuples takes as long as a small batch."""
    entries: list[Callable[..., Any]] = []

    def call(*arguments: Any) -> Any:
        if not entries:
            entries.append(compiled.compile(tuple(map(numba.typeof, arguments))))
        return entries[0](*arguments)

    return call
