import logging

import numpy as np
import pytest
import torch

import codec
from codec import CodecError
from codec.testing import check_model
from codec_material.directions import spiral, unit
from codec_material.fitting import samples
from codec_material.fitting.interpolation import choose_knots
from materials import scenes
from materials.bonn_files import UBO2014, fmf
from materials.scenes import LIGHTS, photographs, psnr, shade

FEW = LIGHTS[::4]
SMALL = photographs(FEW, height=9, width=11), FEW
BETWEEN = unit([(0.5, 0.1, 0.8), (-0.3, 0.55, 0.7), (0.05, -0.4, 0.9)], "light")


def quickly(source, **options):
    return codec.encode(source, model="material", **{"effort": 0.003, **options})


def error_at(material, lights, **size):
    return psnr([material.render(light) for light in lights], [shade(light, **size) for light in lights])


def test_the_model_keeps_the_contract():
    check_model("material", [SMALL], effort=0.003, width=3, coverage=1.0)


def test_a_render_matches_the_photograph_under_its_own_light(rti_stream):
    material = codec.decode(rti_stream)
    for light, photograph in zip(LIGHTS, photographs() / 255, strict=True):
        render = material.render(light)
        assert psnr(render, photograph) > 36
        np.testing.assert_allclose(render.mean((0, 1)), photograph.mean((0, 1)), atol=0.003)


def test_lights_between_the_measured_ones(rti_stream):
    assert error_at(codec.decode(rti_stream), BETWEEN) > 38


def test_an_hdr_btf_comes_back_in_its_own_units(btf_stream):
    material, (images, lights, views) = codec.decode(btf_stream), scenes.btf()
    renders = np.stack(list(map(material.render, lights, views)))
    assert material.domain.hdr
    assert psnr(renders / 40, images / 40) > 30
    same_light, other_view = 5 * 12 + 1, 5 * 12 + 10
    assert psnr(renders[same_light], images[same_light]) > psnr(renders[other_view], images[same_light]) + 3


def test_each_channel_improves_on_those_before(rti_stream):
    qualities = [error_at(codec.decode(codec.truncate(rti_stream, k=k)), LIGHTS) for k in range(1, 6)]
    assert qualities == sorted(qualities)
    assert qualities[-1] > qualities[0] + 8
    info = codec.inspect(rti_stream)
    assert (info.model, info.shape, [channel.id for channel in info.channels]) == ("material", (24, 32, 3), [*range(5)])


def test_every_cut_after_the_header_renders(stream):
    for size in np.linspace(codec.inspect(stream).header_size, len(stream), 9).astype(int):
        assert np.isfinite(codec.decode(stream[:size]).render((0, 0, 1))).all()


def test_coverage_chooses_k_and_says_so(caplog):
    with caplog.at_level(logging.INFO, "codec_material"):
        few, many = (codec.inspect(quickly(SMALL, coverage=coverage)).k for coverage in (0.5, 0.999))
    assert few < many
    assert [message.split(" channels")[0] for message in caplog.messages] == [f"kept k={k} of 16" for k in (few, many)]


def test_one_channel_is_enough_for_a_stream():
    assert np.isfinite(codec.decode(quickly(SMALL, k=1)).render((0, 0, 1))).all()


def test_coarser_maps_take_fewer_bytes():
    source = photographs(FEW), FEW
    fine, coarse = (codec.inspect(quickly(source, k=2, effort=0.03, coarseness=each)) for each in (0.2, 8))
    assert coarse.size - coarse.header_size < 0.8 * (fine.size - fine.header_size)


def test_a_fit_leaves_torchs_state_alone():
    before = torch.get_rng_state()
    with torch.no_grad():
        first = quickly(SMALL, k=2)
    assert torch.equal(torch.get_rng_state(), before)
    assert quickly(SMALL, k=2) == first != quickly(SMALL, k=2, seed=1)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (3, 1)])
def test_tiny_surfaces(shape):
    size = dict(zip(("height", "width"), shape, strict=True))
    assert error_at(codec.decode(quickly((photographs(FEW, **size), FEW), k=4)), FEW, **size) > 25


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_flat_surface_stays_flat(level):
    material = codec.decode(quickly((np.full((len(FEW), 8, 8, 3), level, np.uint8), FEW)))
    np.testing.assert_allclose(material.render(FEW[3]), level / 255, atol=1 / 255)


@pytest.mark.parametrize("lights", [FEW[:1], FEW[[0, 0, 5]]], ids=["one light", "a light twice"])
def test_degenerate_lights(lights):
    assert error_at(codec.decode(quickly((photographs(lights), lights), k=4)), lights) > 30


def test_more_lights_than_knots():
    lights = spiral(300, lowest=0.3)
    material = codec.decode(quickly((photographs(lights, height=8, width=8), lights), k=4, effort=0.02))
    assert material.network.knots is None
    assert error_at(material, BETWEEN, height=8, width=8) > 28


def test_a_capture_too_large_to_hold_is_sampled_and_read_in_bands(monkeypatch):
    monkeypatch.setattr(samples, "_MOST_TRAINING_TEXELS", 700)
    monkeypatch.setattr(samples, "_BAND_TEXELS", 500)
    size = {"height": 36, "width": 48}
    assert error_at(codec.decode(quickly((photographs(FEW, **size), FEW), k=6)), FEW, **size) > 28


def test_a_bonn_file_is_fitted_in_logarithms(tmp_path):
    rng, angles = np.random.default_rng(0), UBO2014[:3]
    rows, columns = -rng.uniform(1, 2, (27, 1)), rng.uniform(0.5, 3, (20, 1))
    (tmp_path / "a.btf").write_bytes(fmf((angles, angles, 5, 4), rows, columns, log=True, size=4))
    material = codec.decode(quickly(tmp_path / "a.btf", k=2, effort=0.02))
    np.testing.assert_allclose(material.render((0, 0, 1)), np.exp(columns @ rows[:3].T).reshape(4, 5, 3), rtol=0.25)


def test_a_misfire_is_reproduced_but_does_not_darken_its_neighbours():
    values = photographs(height=6, width=6).reshape(len(LIGHTS), -1) / 255
    spoiled = values * np.where(np.arange(len(LIGHTS)) == 9, 0.3, 1)[:, None]
    knots = choose_knots(LIGHTS, spoiled, spoiled.mean(1), np.random.default_rng(0))
    assert psnr(knots.weights(LIGHTS).T @ spoiled, spoiled) > 55
    beside = unit(LIGHTS[9] + (0.1, 0, 0), "light")
    assert psnr(knots.weights(beside).T @ spoiled, shade(beside[0], height=6, width=6).ravel()) > 38


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"k": 65}, "k must be a whole number from 1 to 64"),
        ({"k": 9, "width": 4}, "cannot be kept from a width of 4"),
        ({"coverage": 95}, "coverage must be a number from 0.01 to 1"),
        ({"effort": float("nan")}, "effort must be"),
        ({"hdr": "yes"}, "hdr must be"),
        ({"metric": lambda a, b: 0}, "no metric of your own"),
        ({"speed": 3}, "no setting 'speed'"),
    ],
)
def test_bad_settings(options, cause):
    with pytest.raises(CodecError, match=cause):
        quickly(SMALL, **options)
