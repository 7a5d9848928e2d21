"""A stream means the same on every machine."""

import subprocess
import sys

import numpy as np
import pytest
from skimage import data

import codec
from codec.compiled.processors import GENERIC, PROCESSORS, runs_here
from pipeline.helpers import ROOT, environment

NO_VECTORS = {
    "ATEN_CPU_CAPABILITY": "default",
    "NPY_DISABLE_CPU_FEATURES": " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", [])),
}
ROUND_TRIP = """
import sys, numpy, codec
from tests.golden.reading import symbols_hash
stream = codec.encode(numpy.load(sys.argv[1] + "/source.npy"))
numpy.save(sys.argv[1] + "/decoded.npy", [codec.decode(cut, output="numpy") for cut in (stream, stream[:9000])])
print(stream.hex(), symbols_hash(open("tests/golden/material-rti.shc", "rb").read()))
"""

PIXELS = data.astronaut()[:270, :300]  # two tiles


def test_threads_change_no_byte_and_no_pixel(monkeypatch):
    results = []
    for threads in ("1", "2"):
        monkeypatch.setenv("CODEC_THREADS", threads)
        stream = codec.encode(PIXELS)
        results.append((stream, codec.decode(stream), codec.decode(stream[:3000])))
    assert results[0] == results[1]


@pytest.mark.parametrize("processor", [*PROCESSORS, GENERIC], ids=lambda processor: processor.name)
def test_every_processor_gives_the_same_bytes_and_pixels(processor, tmp_path):
    if not runs_here(processor):
        pytest.skip("this machine lacks its instructions")
    np.save(tmp_path / "source.npy", PIXELS)
    variables = environment(CODEC_PROCESSOR=processor.name, **NO_VECTORS)
    output = subprocess.check_output([sys.executable, "-c", ROUND_TRIP, tmp_path], cwd=ROOT, env=variables, text=True)
    stream, (theirs, maps) = codec.encode(PIXELS), output.split()
    assert theirs == stream.hex()
    assert maps in (ROOT / "tests/golden/material-rti.json").read_text()
    expected = [codec.decode(cut, output="numpy") for cut in (stream, stream[:9000])]
    assert np.array_equal(np.load(tmp_path / "decoded.npy"), expected)
