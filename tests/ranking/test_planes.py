import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import codec
from codec.entropy import LaneEncoder, lane_decoder
from codec.lanes import Lane
from codec.planes import BitPlanes, MapLatents, Sign


def coded(latents, channel):
    lanes = [LaneEncoder() for _ in range(latents.lanes)]
    for lane, encoder in enumerate(lanes):
        latents.code(channel, lane, encoder)
    return [encoder.finish() for encoder in lanes]


def round_trip(maps, bits, order):
    sender, receiver, size = MapLatents(maps.shape, bits, np.asarray, maps), MapLatents(maps.shape, bits, np.asarray), 0
    for channel in order:
        for lane, data in enumerate(coded(sender, channel)):
            receiver.code(channel, lane, lane_decoder(Lane(data, whole=True)))
            size += len(data)
    np.testing.assert_array_equal(receiver.known()[order], maps[order])
    return size


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 8), st.booleans(), st.permutations(range(3)))
def test_any_maps_survive_in_any_order(height, width, bits, extremes, order):
    maps = np.random.default_rng(height).integers(2**bits, size=(3, height, width))
    round_trip(maps % 2 * (2**bits - 1) if extremes else maps, bits, order)


def test_flat_maps_of_several_tiles_cost_next_to_nothing():
    maps = np.ones((1, 520, 530), np.uint8)
    assert MapLatents(maps.shape, 1, np.asarray).lanes == 4
    assert round_trip(maps, 1, [0]) < 100


def test_noise_costs_little_more_than_its_bits():
    maps = np.random.default_rng(0).integers(16, size=(1, 128, 128))
    assert round_trip(maps, 4, [0]) < 1.05 * maps.size / 2


def test_a_channel_is_predicted_from_earlier_ones(photo):
    maps = np.moveaxis(photo, 2, 0)
    assert round_trip(maps, 8, [0, 1, 2]) < 0.9 * sum(round_trip(maps, 8, [channel]) for channel in range(3))


def test_a_cut_channel_improves_with_every_part(photo):
    maps, errors = photo[None, ..., 1], []
    (data,) = coded(MapLatents(maps.shape, 8, np.asarray, maps), 0)
    for share in (0, 0.02, 0.1, 0.4, 0.9):
        receiver = MapLatents(maps.shape, 8, np.asarray)
        receiver.code(0, 0, lane_decoder(Lane(data[: int(share * len(data))], whole=False)))
        errors.append(np.square(receiver.known() - maps).mean())
    assert (np.diff(errors) < 0).all()


@pytest.mark.parametrize("binariser", [Sign(), BitPlanes(3), BitPlanes(8)])
def test_training_rounds_without_bias_to_the_levels_that_encoding_uses(binariser):
    latents = torch.linspace(-0.99, 0.99, 14, requires_grad=True)
    rounded = binariser.straight_through(latents)
    np.testing.assert_allclose(
        rounded.detach(), binariser.to_latents(binariser.to_integers(latents.detach().numpy())), atol=1e-6
    )
    assert torch.autograd.grad(rounded.sum(), latents)[0].tolist() == [1] * 14
    noise = (torch.arange(1000)[:, None] + 0.5) / 1000
    torch.testing.assert_close(binariser.straight_through(latents, noise).mean(0), latents, rtol=0, atol=2e-3)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: BitPlanes(9), "1 to 8 bits"),
        (lambda: Sign().to_integers(np.array([np.nan])), "NaN"),
        (lambda: MapLatents((1, 2, 2), 1, np.asarray, np.full((1, 2, 2), 2)), "does not fit 1 bits"),
        (lambda: MapLatents((1, 2, 2), 1, np.asarray, np.zeros((1, 2, 2))), "must be integers"),
        (lambda: MapLatents((1, 2, 2), 1, np.asarray, baseline=2), "baseline"),
    ],
)
def test_bad_maps_name_their_cause(make, cause):
    with pytest.raises(codec.CodecError, match=cause):
        make()
