"""From the Python source of a package's kernels to bitcode that suits any processor.

Together with `instructions`, this is all that depends on numba's internals, and the reason why its version is pinned.
"""

import ctypes
import pkgutil
from collections.abc import Callable, Iterator
from importlib import import_module
from itertools import count
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic, overload, register_jitable

from codec.compiled.arguments import Array, Integer, Parameter, parameters_of
from codec.compiled.functions import HELPERS, KERNELS, Kernel
from codec.compiled.instructions import array_at
from codec.compiled.processors import SUPPLIED

# Kernels allocate nothing, so they do without reference counts and numba's run-time library.
_OPTIONS: Any = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "no_cpython_wrapper": True}

# numba's own convention: the status is returned, after pointers to the result and to an exception.
_ENTRY = """
declare i32 @"{inner}"(ptr, ptr, ptr)
define i32 @"{symbol}"(ptr %words) "wasm-export-name"="{symbol}" {{
  %exception = alloca ptr
  %status = call i32 @"{inner}"(ptr %words, ptr %exception, ptr %words)
  ret i32 %status
}}
"""


def lower(package: str) -> bytes:
    for module in pkgutil.iter_modules(getattr(import_module(package), "__path__", [])):
        if not module.name.startswith("_"):
            import_module(f"{package}.{module.name}")
    kernels = [kernel for kernel in KERNELS if kernel.package == package]
    for function, inlined in HELPERS.items():
        register_jitable(forceinline=inlined, **_OPTIONS)(function)
    for kernel in KERNELS:  # one kernel may call another
        overload(kernel, jit_options=_OPTIONS, strict=False)(_implementation(kernel))
    for name in SUPPLIED:  # numba links what it compiles, though none of that is run
        binding.add_symbol(name, ctypes.cast(ctypes.pythonapi.Py_IsInitialized, ctypes.c_void_p).value)

    module = binding.parse_assembly("")
    for kernel in kernels:
        module.link_in(_entry_module(kernel))
    symbols = {kernel.symbol for kernel in kernels}
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in symbols:
            value.linkage = "internal"
    return module.as_bitcode()


def _implementation(kernel: Kernel) -> Callable[..., Any]:
    return lambda *kinds: kernel.function


def _entry_module(kernel: Kernel) -> Any:
    """The kernel, behind a C function of one row of words."""
    read_arguments = _reader(kernel.function)
    if kernel.function.__annotations__.get("return") is None:

        def enter(words: Any) -> int:
            kernel(*read_arguments(words))
            return 0

    else:

        def enter(words: Any) -> int:
            return kernel(*read_arguments(words))

    compiled: Any
    (compiled,) = numba.njit(types.int64(types.CPointer(types.int64)), **_OPTIONS)(enter).overloads.values()
    module = binding.parse_assembly(compiled.library.get_llvm_str())
    module.link_in(binding.parse_assembly(_ENTRY.format(inner=compiled.fndesc.llvm_func_name, symbol=kernel.symbol)))
    return module


def _reader(function: Callable[..., Any]) -> Any:
    """Gives a function's arguments, as a tuple, from the words that `arguments` wrote."""
    members = parameters_of(function).members
    result = types.Tuple([_type_of(member) for member in members])

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = (builder.load(builder.gep(values[0], [ir.IntType(64)(at)])) for at in count(1))
        return _read(context, builder, result, words)

    return intrinsic(lambda typing_context, words: (result(words), generate))


def _type_of(parameter: Parameter) -> Any:
    if isinstance(parameter, Integer):
        return types.int64
    if isinstance(parameter, Array):
        return types.Array(numba.from_dtype(parameter.dtype), parameter.axes, "C")
    return types.BaseTuple.from_types([_type_of(member) for member in parameter.members], parameter.owner)


def _read(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    if kind == types.int64:
        return next(words)
    if not isinstance(kind, types.Array):
        return context.make_tuple(builder, kind, [_read(context, builder, member, words) for member in kind])
    data = builder.inttoptr(next(words), context.get_data_type(kind.dtype).as_pointer())
    return array_at(context, builder, kind, data, [next(words) for _ in range(kind.ndim)])
