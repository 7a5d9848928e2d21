import importlib.util
import struct
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.color import lab2rgb

from codec import CodecError, LimitError, Limits
from codec_material.sources import open_capture
from materials.bonn_files import UBO2014, bdi, dfmf, fmf, head
from materials.scenes import read_all

LIGHTS, VIEWS, WIDTH, HEIGHT = UBO2014[[0, 2, 9, 40]], UBO2014[[0, 5, 100]], 5, 6
GEOMETRY = LIGHTS, VIEWS, WIDTH, HEIGHT
DIRECTIONS, TEXELS = len(LIGHTS) * len(VIEWS), WIDTH * HEIGHT
EPSILON = 1e-5


def halves(seed, *shape, low=0.05, high=0.5):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(np.float16).astype(float)


ROWS, COLUMNS = halves(0, 3 * DIRECTIONS, 3), halves(1, TEXELS, 3)
PRODUCT = (ROWS @ COLUMNS.T).reshape(DIRECTIONS, 3, TEXELS).transpose(0, 2, 1)
FACTORS = [(halves(rank, DIRECTIONS, rank), halves(9 + rank, TEXELS, rank)) for rank in (4, 1, 2)]
A, B, C = (rows @ columns.T for rows, columns in FACTORS)
FILES = {
    "fmf": fmf(GEOMETRY, ROWS, COLUMNS),
    "dfmf": dfmf(GEOMETRY, FACTORS),
    "bdi": bdi(GEOMETRY, PRODUCT.transpose(1, 0, 2)),
}


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    path = tmp_path_factory.mktemp("bonn") / "sample.btf"

    def opened(data, **options):
        path.unlink(missing_ok=True)
        path.write_bytes(data)
        return open_capture(path, **options)

    return opened


def yuv(y, u, v):
    return y + 1.13983 * v, y - 0.39465 * u - 0.5806 * v, y + 2.03211 * u


def test_directions_run_over_views_then_lights(opened):
    capture = opened(FILES["fmf"])
    assert (capture.height, capture.width, capture.radiance) == (HEIGHT, WIDTH, True)
    for vectors, angles in (capture.lights, np.tile(LIGHTS, (3, 1))), (capture.views, np.repeat(VIEWS, 4, 0)):
        theta, phi = np.radians(angles.T)
        wanted = [np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)]
        np.testing.assert_allclose(vectors.T, wanted, atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [{"size": size} for size in (2, 4, 8)]
    + [{"version": version} for version in (1, 2, 3)]
    + [{"signature": signature} for signature in (b"!FMF06FCR", b"!FMF06FC")],
    ids=str,
)
def test_fmf(opened, options):
    np.testing.assert_allclose(read_all(opened(fmf(GEOMETRY, ROWS, COLUMNS, **options))), PRODUCT, rtol=1e-5)


def test_fmf_in_logarithms(opened):
    values = read_all(opened(fmf(GEOMETRY, -ROWS, COLUMNS, log=True)))
    np.testing.assert_allclose(values, np.exp(-PRODUCT) - EPSILON, rtol=1e-5)


def test_the_lights_cosine_is_divided_out(opened):
    capture = opened(fmf(GEOMETRY, ROWS, COLUMNS, cosine=True))
    np.testing.assert_allclose(read_all(capture), PRODUCT / capture.lights[:, 2, None, None], rtol=1e-5)


def test_transposed_factors(opened):
    rows, columns = halves(2, 3 * TEXELS, 2), halves(3, DIRECTIONS, 2)
    wanted = (columns @ rows.T).reshape(DIRECTIONS, TEXELS, 3)
    np.testing.assert_allclose(read_all(opened(fmf(GEOMETRY, rows, columns))), wanted, rtol=1e-5)
    values = read_all(opened(dfmf(GEOMETRY, [pair[::-1] for pair in FACTORS])))
    np.testing.assert_allclose(values, np.dstack([A, B, C]), rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "wanted"),
    {
        0: (A, B, C),
        1: yuv(A, B, C),
        3: (A + 4 * B + 7 * C + 1, 2 * A + 5 * B + 8 * C + 2, 3 * A + 6 * B + 9 * C + 3),
        4: (A + B - C, A + C, A - B - C),
        9: yuv(np.exp(A) - EPSILON, B, C),
        10: yuv(np.exp(A) - EPSILON, EPSILON * np.exp(B), EPSILON * np.exp(C)),
        11: yuv(np.exp(A) - EPSILON, B * np.exp(A), C * np.exp(A)),
        12: [np.exp(channel) - EPSILON for channel in (A, B, C)],
    }.items(),
)
def test_dfmf_colour_models(opened, model, wanted):
    values = read_all(opened(dfmf(GEOMETRY, FACTORS, model, mean=(1, 2, 3), matrix=range(1, 10))))
    np.testing.assert_allclose(values, np.dstack(wanted).clip(0), atol=2e-6, rtol=1e-5)


def test_cielab_becomes_linear_srgb(opened):
    factors = [(64 * rows, columns) for rows, columns in FACTORS]
    shown = lab2rgb(64 * np.dstack([A, B, C]))
    linear = np.where(shown > 0.04045, ((shown + 0.055) / 1.055) ** 2.4, shown / 12.92)
    np.testing.assert_allclose(read_all(opened(dfmf(GEOMETRY, factors, 2))), linear, atol=2e-4)


@given(st.integers(1, 7), st.booleans(), st.sets(st.integers(0, TEXELS - 1), min_size=1))
def test_bdi_in_any_chunks_at_any_texels(opened, lines, sparse, texels):
    mask = np.arange(TEXELS) % 11 > 5 if sparse else None
    values = read_all(opened(bdi(GEOMETRY, PRODUCT.transpose(1, 0, 2), mask, lines)), sorted(texels))
    wanted = PRODUCT.astype(np.float16) * (mask[:, None] if sparse else 1)
    np.testing.assert_array_equal(values, wanted[:, sorted(texels)])


@pytest.mark.parametrize("kind", FILES)
def test_a_file_cut_anywhere_says_so(opened, kind):
    for size in [*range(0, len(FILES[kind]), 13), len(FILES[kind]) - 1]:
        with pytest.raises(CodecError, match="it is cut"):
            opened(FILES[kind][:size])


@pytest.mark.parametrize(
    ("offset", "number", "cause"),
    [
        (10, 290, "header lies: it claims 290 bytes"),
        (14, 9, "version 9"),
        (278, 2**31, "bytes of XML would pass the file's end"),
        (301, 2**30, "claims 1,073,741,824 views"),
        (313, 2**30, "more than 131,072 pairs"),
        (437, 6, "header lies: a factor is 36x30, not 36x36"),
        (437, 2**31, "pixels: .* over the limit"),
        (437, 0, "empty"),
        (445, 2**31, "rotations would pass"),
        (467, 2**31, "header lies"),
    ],
)
def test_a_lying_header_is_refused(opened, offset, number, cause):
    data = bytearray(FILES["fmf"])
    struct.pack_into("<I", data, offset, number)
    with pytest.raises(CodecError, match=cause):
        opened(data)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (head(b"!PVF06FCR", *GEOMETRY), "not an FMF, DFMF or BDI file"),
        (fmf(GEOMETRY, ROWS, COLUMNS, channels=b"1234"), "4 colour channels"),
        (dfmf(GEOMETRY, FACTORS, 5), "colour model 5"),
        (fmf(GEOMETRY, ROWS * np.nan, COLUMNS), "NaN"),
        (fmf(GEOMETRY, 1000 * ROWS, COLUMNS, log=True), "infinite"),
    ],
    ids=["per view", "spectral", "colour model", "NaN", "overflow"],
)
def test_what_cannot_be_used_is_named(opened, data, cause):
    with pytest.raises(CodecError, match=cause):
        read_all(opened(data))


def test_the_callers_limit_holds(opened):
    with pytest.raises(LimitError, match="pixels"):
        opened(FILES["fmf"], limits=Limits(pixels=TEXELS - 1))


@given(st.sampled_from(sorted(FILES)), st.integers(10, 540), st.binary(min_size=1, max_size=4))
def test_damage_gives_finite_values_or_a_codec_error(opened, kind, offset, damage):
    try:
        values = read_all(opened(FILES[kind][:offset] + damage + FILES[kind][offset + len(damage) :]))
    except CodecError:
        return
    assert np.isfinite(values).all()


# It crashes on files that it does not expect, so it gets a process of its own.
EXTRACT = """
import sys, numpy, ubo2014_cy
btf, angles = ubo2014_cy.Ubo2014(sys.argv[1]), numpy.load(sys.argv[2]).tolist()
numpy.save(sys.argv[2], [btf.angles_to_image(*light, *view) for view in angles for light in angles])
"""


@pytest.mark.skipif(not importlib.util.find_spec("ubo2014_cy"), reason="btf-extractor is not installed")
@pytest.mark.parametrize("kind", ["fmf", "fmf log", "dfmf 0", "dfmf 11"])
def test_btf_extractor_reads_the_same(tmp_path, kind):
    geometry = VIEWS, VIEWS, WIDTH, HEIGHT  # it needs as many lights as views
    factors = [(rows[:9], columns) for rows, columns in FACTORS]
    data = {
        "fmf": fmf(geometry, ROWS[:27], COLUMNS),
        "fmf log": fmf(geometry, -ROWS[:27], COLUMNS, log=True),
        "dfmf 0": dfmf(geometry, factors),
        "dfmf 11": dfmf(geometry, [(-8 * factors[0][0], factors[0][1]), *factors[1:]], 11),
    }[kind]
    path, exchange = tmp_path / "sample.btf", tmp_path / "exchange.npy"
    path.write_bytes(data)
    np.save(exchange, VIEWS)
    subprocess.run([sys.executable, "-c", EXTRACT, path, exchange], check=True)
    theirs = np.load(exchange)[:, ::-1, :, ::-1]  # it gives BGR, bottom row first
    np.testing.assert_allclose(read_all(open_capture(path)), theirs.reshape(9, TEXELS, 3), atol=3e-5)
