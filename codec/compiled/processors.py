"""The kinds of processor that kernels are built for, and which of them this one is."""

import os
from typing import NamedTuple

from llvmlite import binding

from codec.errors import CodecError

PROCESSOR_VARIABLE = "CODEC_PROCESSOR"

# Portable bitcode calls these functions, and each processor supplies its own.
PAIR_PRODUCTS = "codec_pair_products"
BYTE_PRODUCTS = "codec_byte_products"
REGISTER_BYTES = "codec_register_bytes"
SUPPLIED = (PAIR_PRODUCTS, BYTE_PRODUCTS, REGISTER_BYTES)


class Processor(NamedTuple):
    name: str
    architecture: str
    """As in a target triple; empty for whichever this machine has."""
    features: tuple[str, ...] = ()
    register_bytes: int = 256
    vector_bytes: int = 16
    """What one of the following LLVM intrinsics takes at a time."""
    short_pairs: str = ""
    """Multiplies int16 lanes, and adds them in pairs."""
    byte_pairs: str = ""
    """The same for bytes."""
    byte_fours: str = ""
    """Multiplies bytes, and adds them in fours to a sum."""


_AVX2_FEATURES = ("avx2", "bmi", "bmi2", "lzcnt", "popcnt", "movbe")
_AVX512_FEATURES = (*_AVX2_FEATURES, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")
_AVX2 = Processor("avx2", "x86_64", _AVX2_FEATURES, 512, 32, "x86.avx2.pmadd.wd", "x86.avx2.pmadd.ub.sw")
_AVX512 = Processor(
    "avx512", "x86_64", _AVX512_FEATURES, 2048, 64, "x86.avx512.pmaddw.d.512", "x86.avx512.pmaddubs.w.512"
)

PROCESSORS = (
    _AVX512._replace(
        name="avx512-vnni", features=(*_AVX512_FEATURES, "avx512vnni"), byte_fours="x86.avx512.vpdpbusd.512"
    ),
    _AVX512,
    _AVX2._replace(name="avx2-vnni", features=(*_AVX2_FEATURES, "avxvnni"), byte_fours="x86.avx512.vpdpbusd.256"),
    _AVX2,
    Processor("sse2", "x86_64", short_pairs="x86.sse2.pmadd.wd"),
    Processor("neon", "aarch64", register_bytes=512),
)
"""Those that a wheel is prepared for, fastest first."""
GENERIC = Processor("generic", "")
WEBASSEMBLY = Processor(
    "wasm", "wasm32", ("simd128", "bulk-memory", "sign-ext", "nontrapping-fptoint"), short_pairs="wasm.dot"
)


def host_triple() -> str:
    """The architecture and the operating system, without the system's version, which changes no machine code."""
    return binding.get_process_triple().replace("arm64", "aarch64").rstrip("0123456789.")


def triple_of(processor: Processor) -> str:
    """This machine's triple, or a bare one for another architecture."""
    host = host_triple()
    return host if host.startswith(processor.architecture) else f"{processor.architecture}-unknown-unknown"


def runs_here(processor: Processor) -> bool:
    if not host_triple().startswith(processor.architecture):
        return False
    return not processor.features or all(map(binding.get_host_cpu_features().get, processor.features))


def host_processor() -> Processor:
    """The fastest that runs here, unless the environment names another."""
    usable = {processor.name: processor for processor in (*PROCESSORS, GENERIC) if runs_here(processor)}
    name = os.environ.get(PROCESSOR_VARIABLE) or next(iter(usable))
    if name not in usable:
        raise CodecError(f"{PROCESSOR_VARIABLE} is {name!r}, but this machine runs only {', '.join(usable)}")
    return usable[name]
