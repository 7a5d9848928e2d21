"""A stream means the same on every machine."""

import subprocess
import sys

import numpy as np
from skimage import data

import codec
from pipeline.helpers import ROOT, environment
from tests.golden.reading import symbols_hash

NO_VECTORS = {
    "ATEN_CPU_CAPABILITY": "default",
    "NUMBA_CPU_NAME": "generic",
    "NUMBA_CPU_FEATURES": "",
    "NPY_DISABLE_CPU_FEATURES": " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", [])),
}
READ = """
import sys, numpy, codec
from tests.golden.reading import symbols_hash
stream = sys.stdin.buffer.read()
print(symbols_hash(stream))
numpy.save(sys.argv[1], [codec.decode(cut, output="numpy") for cut in (stream, stream[: len(stream) // 9])])
"""

PIXELS = data.astronaut()[:270, :300]  # two tiles


def test_threads_change_no_byte_and_no_pixel(monkeypatch):
    results = []
    for threads in ("1", "2"):
        monkeypatch.setenv("CODEC_THREADS", threads)
        stream = codec.encode(PIXELS)
        results.append((stream, codec.decode(stream), codec.decode(stream[:3000])))
    assert results[0] == results[1]


def test_a_processor_without_vector_instructions_reads_the_same_bits(tmp_path):
    stream, path = codec.encode(PIXELS), tmp_path / "pixels.npy"
    command = [sys.executable, "-c", READ, path]
    symbols = subprocess.check_output(command, input=stream, cwd=ROOT, env=environment(**NO_VECTORS))
    assert symbols.decode().strip() == symbols_hash(stream)
    expected = [codec.decode(cut, output="numpy") for cut in (stream, stream[: len(stream) // 9])]
    assert np.abs(np.load(path).astype(int) - expected).max() <= 1
