"""Streams of format 1. Every release must read them as recorded: add to these files, and never change one."""

import json
from pathlib import Path

import numpy as np
import pytest

import codec
from tests.golden.reading import pixels, symbols_hash

STREAMS = sorted(Path(__file__).parent.glob("*.shc"))


def test_every_bundled_model_has_a_stream():
    assert {codec.inspect(path.read_bytes()).model for path in STREAMS} == {"cae", "image", "material"}


@pytest.mark.parametrize("path", STREAMS, ids=lambda path: path.stem)
def test_stored_stream_reads_as_recorded(path):
    stream, record = path.read_bytes(), json.loads(path.with_suffix(".json").read_text())
    assert symbols_hash(stream) == record["symbols"]
    expected, decoded = np.load(path.with_suffix(".npy")), pixels(stream)
    assert (decoded.shape, decoded.dtype) == (expected.shape, expected.dtype)
    assert np.abs(decoded.astype(float) - expected).max() <= record["tolerance"]
