"""The kinds of processor that kernels are built for, and which of them this one is."""

import os
from typing import NamedTuple

from llvmlite import binding

from codec.errors import CodecError

PROCESSOR_VARIABLE = "CODEC_PROCESSOR"

# Portable bitcode calls these two functions, and each instruction set supplies its own.
PAIR_PRODUCTS = "codec_pair_products"
REGISTER_BYTES = "codec_register_bytes"


class InstructionSet(NamedTuple):
    """What the optimiser works for, on any operating system. It has the name of its plainest processor."""

    name: str
    architecture: str
    """As in a target triple; empty for whichever this machine has."""
    features: tuple[str, ...] = ()
    register_bytes: int = 256
    pair_products: tuple[str, int] | None = None
    """The LLVM intrinsic that multiplies int16 lanes and adds them in pairs, and how many lanes it takes."""


class Processor(NamedTuple):
    """What the code generator works for."""

    name: str
    instructions: InstructionSet
    extensions: tuple[str, ...] = ()

    @property
    def features(self) -> tuple[str, ...]:
        return self.instructions.features + self.extensions


_AVX2_FEATURES = ("avx2", "bmi", "bmi2", "lzcnt", "popcnt", "movbe")
_AVX512_FEATURES = (*_AVX2_FEATURES, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")

_SSE2 = InstructionSet("sse2", "x86_64", (), 256, ("llvm.x86.sse2.pmadd.wd", 8))
_AVX2 = InstructionSet("avx2", "x86_64", _AVX2_FEATURES, 512, ("llvm.x86.avx2.pmadd.wd", 16))
_AVX512 = InstructionSet("avx512", "x86_64", _AVX512_FEATURES, 2048, ("llvm.x86.avx512.pmaddw.d.512", 32))
_NEON = InstructionSet("neon", "aarch64", (), 512)
_WASM_FEATURES = ("simd128", "bulk-memory", "sign-ext", "nontrapping-fptoint")

PROCESSORS = (
    Processor("avx512-vnni", _AVX512, ("avx512vnni",)),
    Processor("avx512", _AVX512),
    Processor("avx2-vnni", _AVX2, ("avxvnni",)),
    Processor("avx2", _AVX2),
    Processor("sse2", _SSE2),
    Processor("neon", _NEON),
)
"""Those that a wheel is prepared for, fastest first."""
GENERIC = Processor("generic", InstructionSet("generic", ""))
WEBASSEMBLY = Processor("wasm", InstructionSet("wasm", "wasm32", _WASM_FEATURES, 256, ("llvm.wasm.dot", 8)))


def host_triple() -> str:
    """The architecture and the operating system, without the system's version, which changes no machine code."""
    return binding.get_process_triple().replace("arm64", "aarch64").rstrip("0123456789.")


def triple_of(instructions: InstructionSet) -> str:
    """This machine's triple, or a bare one for another architecture."""
    host = host_triple()
    return host if host.startswith(instructions.architecture) else f"{instructions.architecture}-unknown-unknown"


def runs_here(processor: Processor) -> bool:
    if not host_triple().startswith(processor.instructions.architecture):
        return False
    return not processor.features or all(map(binding.get_host_cpu_features().get, processor.features))


def host_processor() -> Processor:
    """The fastest that runs here, unless the environment names another."""
    usable = {processor.name: processor for processor in (*PROCESSORS, GENERIC) if runs_here(processor)}
    name = os.environ.get(PROCESSOR_VARIABLE) or next(iter(usable))
    if name not in usable:
        raise CodecError(f"{PROCESSOR_VARIABLE} is {name!r}, but this machine runs only {', '.join(usable)}")
    return usable[name]
