"""The same kernels as WebAssembly. A whole decode runs with every kernel call handed to Node."""

import ctypes
import shutil
import subprocess
from array import array
from pathlib import Path

import numpy as np
import pytest

import codec
from codec.compiled.arguments import parameters_of
from codec.compiled.functions import Kernel
from codec.compiled.library import Library
from codec.compiled.processors import WEBASSEMBLY
from codec.compiled.range_coder import CODER

BASE = 1 << 20  # below it are the module's constants and its stack
ROW_BYTES = 4096


def call_in_node(folder, kernel, *arguments):
    module, memory, placed = folder / f"{kernel.package}.o", bytearray(ROW_BYTES), []
    if not module.exists():
        module.write_bytes(Library(kernel.package).machine_code(WEBASSEMBLY))

    def append(data):
        start = len(memory)
        memory.extend(data + bytes(64 - len(data) % 64))
        return start

    def place(values):
        for coder in values if values.dtype == CODER else ():
            coder["data"] = BASE + append(ctypes.string_at(int(coder["data"]), int(coder["size"])))
        placed.append((values, append(values.tobytes())))
        return BASE + placed[-1][1]

    words = [0]
    parameters_of(kernel.function).write(arguments, words, place)
    memory[: 8 * len(words)] = array("q", words).tobytes()
    subprocess.run(
        ["node", Path(__file__).with_name("call.mjs"), module, kernel.symbol, str(BASE)], input=memory, check=True
    )
    after = Path(f"{module}.memory").read_bytes()
    for values, start in placed:
        if after[start : start + values.nbytes] != memory[start : start + values.nbytes]:
            values[...] = np.frombuffer(after, values.dtype, values.size, start).reshape(values.shape)
    return int.from_bytes(after[:8], "little", signed=True)


@pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")
@pytest.mark.parametrize("metric", ["mse", "perceptual"])
def test_a_cut_stream_decodes_to_the_same_pixels(photo, metric, tmp_path, monkeypatch):
    stream = codec.encode(photo[:61, :75], metric=metric)[:1500]
    expected = codec.decode(stream, output="numpy")
    monkeypatch.setenv("CODEC_THREADS", "1")
    monkeypatch.setattr(Kernel, "__call__", lambda *call: call_in_node(tmp_path, *call))
    assert np.array_equal(codec.decode(stream, output="numpy"), expected)
    assert list(tmp_path.glob("*.memory"))
