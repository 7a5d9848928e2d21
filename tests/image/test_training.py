import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.numpy import load, save_file
from skimage import data

import codec
from codec.encoding import analyse
from codec.training.run import train
from codec_image.wavelet import enhancing
from codec_image.wavelet.analysis import quads_of
from codec_image.wavelet.batch import batch_for
from codec_image.wavelet.kernels import enhance
from codec_image.wavelet.kernels.recording import record_decisions, record_level
from codec_image.wavelet.latents import ImageLatents
from codec_image.wavelet.masking import cell_features
from codec_image.wavelet.model import ImageModel
from codec_image.wavelet.opsin import Opsin
from codec_image.wavelet.synthesis import synthesise
from codec_image.wavelet.training.examples import DECISION
from codec_image.wavelet.training.masking_part import MaskingPart
from codec_image.wavelet.training.networks import SynthesisNetwork
from codec_image.wavelet.training.perception import merged
from codec_image.wavelet.training.priors import LightNetworks, PriorNetworks
from codec_image.wavelet.training.trainee import ImageTrainee
from codec_image.wavelet.weights import Weights


@pytest.fixture
def pictures(tmp_path):
    (tmp_path / "pictures").mkdir()
    Image.fromarray(data.coffee()[100:196, 200:296]).save(tmp_path / "pictures/coffee.png")
    Image.fromarray(data.camera()[100:150, 200:230]).save(tmp_path / "pictures/camera.png")
    return sorted(tmp_path.glob("pictures/*"))


bundled = pytest.mark.parametrize("path", ImageModel.bundled_weights, ids=lambda path: path.stem)


@bundled
def test_the_prior_in_torch_is_the_prior_in_integers(path, photo):
    weights, order, examples, frequencies = Weights.read(path), analyse(photo, weights=path).order, [], []
    (tile,) = ImageLatents.of(weights, photo).tiles

    class Recorder:
        def code(self, table, symbols):
            if table.shape[1] == 3:
                examples.append(np.empty(len(table), DECISION))
                frequencies.append(table)
                state = tile.layout.geometry, tile.state, weights.rules, batch_for(tile.layout)
                record_decisions(*state, np.arange(len(table)), examples[-1])
            return symbols

    tile.code(order[:10], [Recorder()] * 10)
    examples, frequencies = np.concatenate(examples), np.concatenate(frequencies) / 65536
    twin, inputs = (LightNetworks, "light") if weights.layers("light") else (PriorNetworks, "sizes")
    networks = twin.of(weights)
    signed, sizes = (
        torch.tensor(examples[name].astype("f4")).expand(len(networks.filters), -1, -1) for name in ("signed", inputs)
    )
    own = examples["network"].astype(int), np.arange(len(examples))
    outputs, sign = (logits.detach().sigmoid().numpy()[own] for logits in networks(signed, sizes))
    assert len(examples) > 1000
    assert abs(1 - outputs[:, 0] - frequencies[:, 0]).mean() < 0.005
    assert abs(outputs[:, 0] * sign - frequencies[:, 1]).mean() < 0.005


@bundled
@pytest.mark.parametrize("metric", ["mse", "perceptual"])
def test_the_synthesis_in_torch_is_the_synthesis_in_integers(path, metric, photo):
    weights, levels = Weights.read(path), {}
    weights = (metric == "perceptual" and weights.perceptual) or weights
    latents = ImageLatents.of(weights, photo)
    for channel in analyse(photo, weights=path, metric=metric).order[:20]:
        latents.reveal(channel)
    synthesise(weights, latents.shape, latents.tiles, latents.side.gains, levels.__setitem__)
    assert levels.keys() == weights.synthesis.keys()
    for level, inputs in levels.items():
        corrected, size = np.empty(inputs.known.shape, np.int32), inputs.lowpass.shape[1:]
        enhancing.enhance(weights.synthesis[level], inputs, corrected)
        features, corrections = (np.zeros((*size, count), np.int16) for count in (enhance.FEATURES, enhance.OUTPUTS))
        room = np.zeros((enhance.FEATURES, size[1]), np.int16), np.empty(size[1], np.int32)
        record_level(inputs, corrected, *room, features, corrections)
        twin = SynthesisNetwork.of(weights, level)(torch.tensor(features / enhance.ONE).float().permute(2, 0, 1))
        expected = twin.detach().permute(1, 2, 0).numpy()[..., :12] * (1 << enhance.CORRECTION_BITS)
        assert abs(expected - corrections[..., :12]).mean() < 0.1 * abs(expected).mean()


@bundled
def test_reading_and_writing_weights_changes_nothing(path, pictures):
    weights, trainee = Weights.read(path), ImageTrainee(pictures, path, {"part": "all"})
    written = load(trainee.export())
    assert [name for name, tensor in weights.tensors.items() if not np.array_equal(tensor, written[name])] == []


@pytest.mark.parametrize("preset", ["default", "fast"])
def test_a_prior_trained_from_scratch_learns_and_makes_streams_of_its_own(pictures, tmp_path, preset):
    picture = tmp_path / "pictures/coffee.png"
    files = [
        train(
            ImageModel,
            pictures,
            tmp_path / f"{steps}.safetensors",
            steps=steps,
            from_scratch=True,
            settings={"part": "prior", "preset": preset},
        )
        for steps in (1, 40)
    ]
    untrained, trained = (codec.encode(picture, k=24, weights=file) for file in files)
    assert len(trained) < 0.8 * len(untrained)
    assert codec.decode(trained, weights=files[1]) == codec.decode(untrained, weights=files[0])


def test_all_parts_train_together_and_stay_exact(pictures, photo, tmp_path):
    file = train(ImageModel, pictures, tmp_path / "new.safetensors", steps=2, from_scratch=True)
    assert np.array_equal(codec.decode(codec.encode(photo, weights=file), weights=file, output="numpy"), photo)


@pytest.mark.parametrize(
    ("settings", "prefix"),
    [
        ({"part": "synthesis"}, "synthesis."),
        ({"part": "synthesis", "metric": "perceptual"}, "perceptual.synthesis."),
        ({"part": "gains"}, "perceptual.masking."),
    ],
)
def test_tuning_a_synthesis_or_the_gains_keeps_stored_streams(weights, pictures, tmp_path, settings, prefix):
    tuned = Weights.read(train(ImageModel, pictures, tmp_path / "tuned.safetensors", steps=3, settings=settings))
    changed = [name for name, tensor in weights.tensors.items() if not np.array_equal(tensor, tuned.tensors[name])]
    assert tuned.fingerprint == weights.fingerprint
    assert changed and all(name.startswith(prefix) for name in changed)


def test_weights_that_have_nothing_for_the_eye_gain_it(weights, pictures, photo, tmp_path):
    start = tmp_path / "start.safetensors"
    save_file({name: tensor for name, tensor in weights.tensors.items() if "perceptual" not in name}, start)
    file = train(ImageModel, pictures, tmp_path / "new.safetensors", steps=2, start=start, settings={"part": "gains"})
    before, after = (codec.encode(photo, metric="perceptual", weights=each) for each in (start, file))
    assert codec.inspect(after).header_size > codec.inspect(before).header_size + 20
    assert np.array_equal(codec.decode(after, weights=file, output="numpy"), photo)


def test_the_gains_in_torch_are_the_encoders(weights, photo):
    own = weights.perceptual
    colour, responses = Opsin.fit(photo)
    features = cell_features([list(quads_of(colour.component(responses, index), own)) for index in range(3)])
    ((network, _),) = MaskingPart.of(own).networks
    bands, cells = network(torch.tensor(features).float())
    np.testing.assert_allclose(cells.detach(), own.masking.octaves(features), atol=1e-4)
    np.testing.assert_allclose(bands.detach(), own.masking.bands, atol=1e-4)


def test_the_wavelet_in_torch_is_the_wavelet_in_integers(weights, photo):
    picture = photo[..., 0].astype(np.int32) * 257
    rebuilt = merged(torch.tensor(next(quads_of(picture, weights))).float(), weights.lifting)
    assert abs(rebuilt.numpy() - picture).max() < 8


@pytest.mark.parametrize(
    "settings",
    [{"part": "some"}, {"preset": "slow"}, {"rate": "fast"}, {"rate": "nan"}, {"width": "9"}, {"metric": "ssim"}],
)
def test_a_wrong_setting_is_named(pictures, tmp_path, settings):
    with pytest.raises(codec.CodecError, match="rate"):
        train(ImageModel, pictures, tmp_path / "never.safetensors", settings=settings)
