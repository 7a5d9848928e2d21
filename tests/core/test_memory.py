"""`Limits.memory`, and the estimates that are held to it."""

import json
import platform
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import codec
from codec import LimitError, Limits
from codec.registry import load_model
from core.peaks import capture
from core.toys import Stripes
from pipeline.helpers import ROOT, saved


def header_of(stream, **changes):
    return replace(codec.inspect(stream).header, **changes)


def traced_refusal(cause, function, *arguments, **options):
    """The most bytes that were allocated on the way to the refusal."""
    tracemalloc.start()
    try:
        with pytest.raises(LimitError, match=cause):
            function(*arguments, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it reads /proc and trims glibc's heap")
def test_estimates_are_above_the_measured_peaks_but_not_far(monkeypatch):
    for library in ("OMP", "OPENBLAS"):  # their threads spin on a busy machine
        monkeypatch.setenv(f"{library}_NUM_THREADS", "1")
    lines = subprocess.check_output([sys.executable, ROOT / "tests/core/peaks.py"], text=True).splitlines()
    measured = {name: (peak, estimate) for name, estimate, peak in map(json.loads, lines)}
    assert len(measured) == 16
    for name, (peak, estimate) in measured.items():
        assert peak <= estimate <= 3 * peak + 200e6, name


def test_a_small_material_header_cannot_claim_gigabytes():
    stream = (ROOT / "tests/golden/material-rti.shc").read_bytes()
    codec.decode(stream)
    hostile = header_of(stream, shape=(15_000, 15_000, 3)).to_bytes()
    for function in (codec.decode, lambda stream, limits: codec.Decoder(limits=limits).feed(stream)):
        assert traced_refusal("memory", function, hostile, limits=Limits(memory=2 * 10**9)) < 10**6


@pytest.mark.parametrize("shape", [(1, 4_000_000, 3), (4_000_000, 1, 4)])
def test_the_padding_of_a_thin_picture_counts(photo, shape):
    thin = header_of(codec.encode(photo[:8, :8], model="cae"), shape=shape).to_bytes()
    limits = Limits(pixels=4_000_000)
    assert traced_refusal("pixels: 64,000,000", codec.decode, thin, limits=limits) < 10**6
    with pytest.raises(LimitError, match="pixels: 64,000,000"):
        codec.encode(np.zeros(shape, np.uint8), model="cae", limits=limits)


@pytest.mark.parametrize("shape", [(16384, 16384), (2048, 131072), (1, 131072), (2000, 2000), (1, 1)])
def test_the_default_admits_what_pixels_admits_for_image(stream, shape, monkeypatch):
    monkeypatch.setenv("CODEC_THREADS", "64")
    model, header = load_model("image"), header_of(stream, shape=(*shape, 4), depth=16)
    most = 2 * max(model.encoding_memory(header.shape), model.decoding_memory(header))
    assert most <= Limits(pixels=shape[0] * shape[1]).memory <= Limits().memory


def test_a_file_is_refused_before_it_is_unpacked(stream):
    file = saved(np.zeros((4000, 4000, 3), np.uint8), "PNG")
    codec.encode(saved(np.zeros((4, 4, 3), np.uint8), "PNG"))
    assert traced_refusal("memory", codec.encode, file, limits=Limits(memory=10**8)) < 10**7


def test_a_fit_is_refused_before_it_starts():
    with pytest.raises(LimitError, match="memory"):
        codec.encode(capture(64), model="material", limits=Limits(memory=10**7))


def test_a_model_without_an_estimate_is_held_to_the_size_of_its_data(photo):
    stream = codec.encode(photo[:9, :9], model=Stripes, limits=Limits(memory=10**4))
    with pytest.raises(LimitError, match="memory"):
        codec.encode(photo, model=Stripes, limits=Limits(memory=10**4))
    with pytest.raises(LimitError, match="memory"):
        codec.decode(header_of(stream, shape=(9999, 9999, 3)).to_bytes(), model=Stripes, limits=Limits(memory=10**8))
