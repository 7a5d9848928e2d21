"""The ending's tensors: what is refused, and what training makes of them."""

import numpy as np
import pytest
import torch

from codec_image.ending.weights import EndingWeights
from codec_image.wavelet.training.ending_part import EndingPart
from ending.layers import decode, encode, noisy_base, size

FAULTS = {
    "no chances": ("chances", None),
    "a chance of 0": ("chances", np.zeros_like),
    "chances too large": ("chances", lambda chances: chances + 1),
    "no network": ("1.shifts", None),
    "no bias": ("1.0.bias", None),
    "no last layer": ("2.shifts", lambda shifts: shifts[:1]),
    "a far tap": ("0.error_taps", lambda taps: taps - 3),
    "an odd tap": ("0.error_taps", lambda taps: taps[1:]),
    "too many taps": ("2.shape_taps", lambda taps: np.tile(taps, (9, 1))),
    "too many inputs": ("2.0.weight", lambda weight: np.tile(weight, (2, 1))),
    "half a quad": ("2.0.weight", lambda weight: weight[2:]),
    "wide weights": ("2.0.weight", lambda weight: weight.astype(np.int16)),
    "layers that do not meet": ("2.1.weight", lambda weight: weight[4:]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_tensors_that_make_no_sense_are_refused(weights, fault):
    (name, change), tensors = FAULTS[fault], dict(weights.tensors)
    tensor = tensors.pop(f"ending.{name}")
    with pytest.raises((ValueError, LookupError), match="ending"):
        EndingWeights(tensors | ({f"ending.{name}": change(tensor)} if change else {}))


def test_training_starts_from_the_same_networks(weights):
    again = EndingPart.of(weights).tensors()
    assert again.keys() == weights.tensors.keys()
    assert all(np.array_equal(again[name], tensor) for name, tensor in weights.tensors.items())


@pytest.mark.parametrize("design", [None, "fast"])
def test_the_loss_is_what_the_coder_spends(weights, photo, design):
    torch.manual_seed(0)
    part, truth = EndingPart.new(design) if design else EndingPart.of(weights), photo[:128]
    base, stored = noisy_base(truth, 0.8), EndingWeights(part.tensors())
    with torch.no_grad():
        losses = [
            len(rows) * part.networks[layer][0].bits(torch.from_numpy(rows))
            for layer, rows in part.examples(truth, base)
        ]
    lanes = encode(stored, truth, base)
    assert 8 * size(lanes) == pytest.approx(float(sum(losses)), rel=0.02)
    assert (decode(stored, truth, base, lanes) == truth).all()
