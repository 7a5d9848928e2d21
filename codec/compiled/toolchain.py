"""One step from source towards machine code, as a process: `python -m codec.compiled.toolchain STEP NAME`.

numba and LLVM take their settings once for a whole process, and a program that uses them itself must not get ours.
The step reads the form before it from standard input, and writes its own to standard output.
"""

import os
import sys
from contextlib import redirect_stdout

from codec.compiled.processors import GENERIC, PROCESSORS, WEBASSEMBLY
from codec.compiled.targeting import generate, optimise


def _make(step: str, name: str, earlier: bytes) -> bytes:
    if step == "lower":
        for variable in [variable for variable in os.environ if variable.startswith("NUMBA_")]:
            del os.environ[variable]
        os.environ.update(NUMBA_OPT="0", NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
        from codec.compiled.lowering import lower

        return lower(name)
    processor = next(each for each in (*PROCESSORS, GENERIC, WEBASSEMBLY) if each.name == name)
    return optimise(earlier, processor) if step == "optimise" else generate(earlier, processor)


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):  # whatever a package prints must not end up in its bitcode
        made = _make(sys.argv[1], sys.argv[2], sys.stdin.buffer.read())
    sys.stdout.buffer.write(made)
