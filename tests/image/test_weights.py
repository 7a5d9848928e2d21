import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

import codec
from codec_image.wavelet.latents import ImageLatents
from codec_image.wavelet.model import ImageModel
from codec_image.wavelet.training.design import designed_for_the_eye, designed_tensors
from codec_image.wavelet.weights import Weights


def test_the_bundled_files_are_small():
    assert all(path.stat().st_size < 2_000_000 for path in ImageModel.bundled_weights)


def test_the_fast_weights_are_quick_to_fetch():
    assert len(gzip.compress(ImageModel.preset_weights["fast"].read_bytes())) < 100_000


@pytest.mark.parametrize("light", [False, True])
def test_training_from_scratch_starts_from_the_bundled_tables(light):
    tensors = Weights.read(ImageModel.preset_weights["fast"] if light else ImageModel.bundled_weights[0]).tensors
    tables = designed_tensors(light)
    for_the_eye = {
        f"perceptual.{name}": table for name, table in designed_for_the_eye(tables["channels.sweeps"]).items()
    }
    for name, table in (tables | for_the_eye).items():
        np.testing.assert_allclose(table, tensors[name], rtol=1e-6, err_msg=name)


def test_the_fingerprint_covers_what_decides_the_latents_and_no_more(weights):
    deciding = ["transform.steps", "prior.1.bias", "channels.child_weight", "perceptual.prior.1.bias"]
    others = ["synthesis.1.0.bias", "ranking.energy", "perceptual.synthesis.1.0.bias", "perceptual.masking.bands"]
    for name in deciding + others:
        changed = Weights(weights.tensors | {name: weights.tensors[name] + 1})
        assert (changed.fingerprint == weights.fingerprint) == (name in others), name


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("prior.taps", lambda table: table * 9, "prior.taps is out of range"),
        ("prior.networks", lambda table: table + 1, "prior.networks is out of range"),
        ("prior.3.weight", lambda table: table[:, 2:], "do not fit"),
        ("prior.2.weight", lambda table: table.astype(np.int16), "do not fit"),
        ("synthesis.1.0.weight", lambda table: table[9:], "do not fit"),
        ("perceptual.masking.1.weight", lambda table: table[1:], "for the eye.*has the shape"),
        ("perceptual.masking.bands", lambda table: table * np.nan, "for the eye.*not finite"),
        ("perceptual.channels.groups", lambda table: table + 1, "for the eye.*do not cover"),
        ("prior.shifts", lambda table: table[:1], "does not hold weights"),
        ("channels.stages", lambda table: table[1:], "do not cover"),
        ("synthesis.1.1.weight", lambda table: table.astype(np.float32), "wrong shape or type"),
        ("ranking.energy", lambda table: table[0], "has the shape"),
    ],
)
def test_a_file_that_the_kernels_could_not_follow_is_refused(weights, photo, tmp_path, name, change, cause):
    save_file(weights.tensors | {name: change(weights.tensors[name]).copy()}, tmp_path / "odd.safetensors")
    with pytest.raises(codec.CodecError, match=cause):
        codec.encode(photo, metric="perceptual", weights=tmp_path / "odd.safetensors")


@settings(max_examples=120)
@given(st.sampled_from(["sweeps", "neighbours", "groups", "stages"]), st.integers(0, 2**32))
def test_any_table_that_is_accepted_tells_every_latent(weights, photo, name, seed):
    random, table = np.random.default_rng(seed), weights.tensors[f"channels.{name}"].copy()
    table.flat[random.integers(table.size)] = random.choice([0, 1, 2, 4, 8, 15, 64, 255])
    try:
        changed = Weights(weights.tensors | {f"channels.{name}": table})
    except ValueError:
        return
    latents = ImageLatents.of(changed, photo[:40, :40].copy())
    for channel in range(len(changed.channels)):
        latents.reveal(channel)
    state = latents.tiles[0].state
    assert np.array_equal(state.known, state.truth)
