"""Machine code, loaded into this process."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

from llvmlite import binding

from codec.compiled.library import Library
from codec.compiled.processors import host_processor
from codec.support.forks import delaying_forks

Entry = Callable[[int], int]
"""Takes the address of a row of words, and returns 0 unless the kernel raised an exception."""

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)
_engines: dict[str, Any] = {}
_loading = threading.RLock()


def load_entry(package: str, symbol: str) -> Entry:
    with delaying_forks(), _loading:  # a child would inherit LLVM's locks, but not the thread that releases them
        if package not in _engines:
            _engines[package] = _load(package)
        return _ENTRY(_engines[package].get_function_address(symbol))


def _load(package: str) -> Any:
    machine_code = Library(package).machine_code(host_processor())
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(jit=True)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    engine.add_object_file(binding.ObjectFileRef.from_data(machine_code))
    engine.finalize_object()
    return engine
