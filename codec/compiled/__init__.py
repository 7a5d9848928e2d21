"""Kernels: functions that are written in Python and run as machine code. docs/kernels.md explains the route.

    source --numba--> portable bitcode --optimiser--> a processor's bitcode --code generator--> machine code

The steps run when the package is built. A program that calls kernels loads them with llvmlite, and needs no numba.
"""

from codec.compiled.functions import helper, inline, kernel

__all__ = ["helper", "inline", "kernel"]
