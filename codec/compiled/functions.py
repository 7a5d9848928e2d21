"""The decorators that mark a function as compiled."""

import sys
from array import array
from collections.abc import Callable
from functools import update_wrapper
from typing import Any, TypeVar, cast

from codec.compiled.arguments import Group, address_in_process, parameters_of
from codec.compiled.loading import Entry, load_entry

Function = TypeVar("Function", bound=Callable[..., Any])

HELPERS: dict[Callable[..., Any], bool] = {}
"""Every function that kernels may call, and whether it is always inlined."""
KERNELS: list["Kernel"] = []


class Kernel:
    """Calls a function's machine code, without the interpreter's lock."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.function = function
        self.package = sys.modules[function.__module__].__package__ or function.__module__
        """All the kernels of a package are built together."""
        self.symbol = f"{function.__module__.rpartition('.')[2]}_{function.__name__}"
        self._loaded: tuple[Group, Entry] | None = None

    def __call__(self, *arguments: Any) -> int:
        if self._loaded is None:
            self._loaded = parameters_of(self.function), load_entry(self.package, self.symbol)
        parameters, entry = self._loaded
        words = [0]  # the result comes back here
        parameters.write(arguments, words, address_in_process)
        row = array("q", words)
        if entry(row.buffer_info()[0]):
            raise RuntimeError(f"the kernel {self.symbol} raised an exception")
        return row[0]


def kernel(function: Function) -> Function:
    """For a function that Python calls, with positional arguments. It returns an integer or nothing.

    Its annotations, from `codec.compiled.arguments`, say what it is compiled for. It allocates nothing and checks no
    index. It may call helpers and read constants of its own package and of `codec.compiled`.
    """
    KERNELS.append(Kernel(function))
    return cast(Function, KERNELS[-1])


def helper(function: Function) -> Function:
    """For a function that kernels call. It is compiled for whatever they pass."""
    HELPERS[function] = False
    return function


def inline(function: Function) -> Function:
    """For a helper that is copied into its callers, so that their constants shape its loops."""
    HELPERS[function] = True
    return function
