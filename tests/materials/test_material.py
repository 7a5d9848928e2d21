import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import codec
from codec import CodecError
from codec_material import material as material_module
from codec_material.network import positions_of, taps_of

LIGHT, VIEW = (0.3, -0.4, 0.8), (-0.2, 0.1, 0.9)
DIRECTIONS = st.tuples(st.floats(-1, 1), st.floats(-1, 1), st.floats(0.01, 1))


@pytest.fixture
def material(stream):
    return codec.decode(stream)


@pytest.fixture(scope="module")
def btf(btf_stream):
    return codec.decode(btf_stream)


def centres(height, width):
    return np.dstack(np.meshgrid((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height))


def test_x_points_right_and_y_up(material):
    """The scene is a dome, so the side that faces the light is the bright one."""
    right, left, top, bottom = (12, 25), (12, 6), (5, 16), (18, 16)
    for near, far, light in (right, left, (1, 0, 1)), (top, bottom, (0, 1, 1)):
        lit, opposed = material.render(light), material.render(np.multiply(light, (-1, -1, 1)))
        assert lit[near].sum() > 2 * opposed[near].sum()
        assert opposed[far].sum() > 2 * lit[far].sum()


def test_sample_at_texel_centres_is_render(material):
    render = material.render(LIGHT, VIEW)
    assert (render.dtype, render.shape) == (np.float32, (24, 32, 3))
    np.testing.assert_allclose(material.sample(centres(24, 32), LIGHT, VIEW), render, rtol=1e-3, atol=1e-4)


def test_the_benchmarks_table_is_render(material):
    texels, (lights, views) = np.arange(24 * 32), np.float32([[(0.6, 0, 0.8), (0, 0, 1)], [(0, 0.6, 0.8), (0, 0, 1)]])
    latents = material.latents.reshape(material.k, -1)[:, taps_of(texels, 24, 32)]
    table = material.domain.expand(material.network.table(latents, positions_of(texels, 24, 32), lights, views))
    renders = np.stack(list(map(material.render, lights, views)))
    np.testing.assert_allclose(table.mT.reshape(renders.shape), renders, rtol=1e-3, atol=1e-4)


def test_sample_blends_and_repeats(material):
    render = material.render(LIGHT, VIEW)
    wanted = [render[3:5, 7:9].mean((0, 1)), render[[0, -1]][:, [0, -1]].mean((0, 1)), render[3:5, 7:9].mean((0, 1))]
    points = [(8 / 32, 4 / 24), (0, 0), (8 / 32 - 2, 4 / 24 + 5)]
    np.testing.assert_allclose(material.sample(points, LIGHT, VIEW), wanted, rtol=1e-3, atol=1e-4)
    assert material.sample(np.empty((0, 2)), LIGHT).shape == (0, 3)


@given(st.lists(st.tuples(st.integers(0, 23), st.integers(0, 31), DIRECTIONS, DIRECTIONS), min_size=1, max_size=4))
def test_each_point_has_its_own_directions(btf, points):
    rows, columns, lights, views = zip(*points, strict=True)
    wanted = [btf.render(np.multiply(light, 7), view)[row, column] for row, column, light, view in points]
    np.testing.assert_allclose(btf.sample(centres(24, 32)[rows, columns], lights, views), wanted, rtol=1e-3, atol=1e-3)


def test_a_material_too_large_to_remember_renders_the_same(stream, monkeypatch):
    wanted = codec.decode(stream).render(LIGHT, VIEW)
    monkeypatch.setattr(material_module, "_MOST_REMEMBERED", 0)
    monkeypatch.setattr(material_module, "_CHUNK", 100)
    np.testing.assert_allclose(codec.decode(stream).render(LIGHT, VIEW), wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda material: material.render((0, 0)), "three numbers"),
        (lambda material: material.render("up"), "three numbers"),
        (lambda material: material.render((0, 0, 0)), "zero"),
        (lambda material: material.render((0, 0, 1), (np.nan, 0, 1)), "view is zero, not finite"),
        (lambda material: material.render([LIGHT, LIGHT]), "one light"),
        (lambda material: material.sample((np.inf, 0), LIGHT), "uv holds NaN"),
        (lambda material: material.sample((0, 0, 0), LIGHT), "axes of 2, 3 and 3"),
        (lambda material: material.sample(np.zeros((3, 2)), [LIGHT, LIGHT]), "broadcast"),
    ],
)
def test_bad_arguments(btf, call, cause):
    with pytest.raises(CodecError, match=cause):
        call(btf)


def test_a_fresh_process_renders_the_same_without_torch(rti_stream, tmp_path):
    script = f"""
import sys, codec, numpy
numpy.save(sys.argv[1], codec.decode(sys.stdin.buffer.read()).render({LIGHT}))
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "render.npy"], input=rti_stream, check=True)
    assert np.array_equal(np.load(tmp_path / "render.npy"), codec.decode(rti_stream).render(LIGHT))
