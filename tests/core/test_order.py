"""The Shapley values of channels, and the order that follows from them."""

from functools import partial
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import codec
from codec.cli import main
from codec.encoding import analyse
from codec.pictures.quality import mse
from codec.shapley.channels import sample_values
from codec.shapley.ordering import best_first, stream_order


def respects(order, precedence):
    return all(order.index(earlier) < order.index(later) for earlier, later in precedence)


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(1, 50), st.booleans()), min_size=1, max_size=6))
def test_no_order_of_chains_delivers_value_sooner(channels):
    values, sizes, follows = np.transpose(channels)
    precedence = [(channel - 1, channel) for channel in range(1, len(channels)) if follows[channel]]

    def delay(order):
        return values[list(order)] @ sizes[list(order)].cumsum()

    order = best_first(values, sizes, precedence)
    valid = (order for order in permutations(range(len(channels))) if respects(order, precedence))
    assert respects(order, precedence) and delay(order) == min(map(delay, valid))


@given(st.permutations(range(9)), st.lists(st.tuples(st.integers(0, 8), st.integers(0, 8))), st.integers(0, 999))
def test_any_precedence_is_respected(names, pairs, seed):
    precedence = [(names[min(pair)], names[max(pair)]) for pair in pairs if pair[0] != pair[1]]
    random = np.random.default_rng(seed)
    order = best_first(random.normal(size=9), random.random(9), precedence)
    assert sorted(order) == list(range(9)) and respects(order, precedence)


def test_a_cycle_is_refused():
    with pytest.raises(codec.CodecError, match="cycle"):
        best_first([1, 1], [1, 1], [(0, 1), (1, 0)])


def test_a_nearly_empty_channel_still_pays_for_its_frame():
    values, sizes = [1, 100], [0.01, 100]
    assert best_first(values, sizes) == [0, 1] and stream_order(values, sizes) == [1, 0]


@pytest.mark.parametrize("side", [8, 40, 128])
@pytest.mark.parametrize("options", [{}, {"metric": "perceptual"}, {"model": "cae"}], ids=str)
def test_the_command_ranks_a_picture_in_its_streams_order(photo, tmp_path, capsys, side, options):
    Image.fromarray(photo[:side, :side]).save(path := tmp_path / "a.png")
    assert main(["rank", str(path), "--json", *(f"--{name}={value}" for name, value in options.items())]) == 0
    stored = [channel.id for channel in codec.inspect(codec.encode(path, **options)).channels]
    assert codec.Ranking.from_json(capsys.readouterr().out).order.tolist() == stored


def test_the_closed_form_agrees_with_sampling_through_the_real_decoder(photo):
    ranked = analyse(photo)
    closed, sampled = np.array(ranked.values), sample_values(ranked.latents, 32, partial(mse, photo), orders=8)
    assert closed.sum() == pytest.approx(sampled.sum(), rel=0.15)
    # The values span four decades. The learned synthesis and clipping are what the closed form leaves out.
    misses = np.abs(np.log2(np.maximum(closed, 1e-6) / np.maximum(sampled, 1e-6)))
    assert np.median(misses) < 0.25 and np.quantile(misses, 0.9) < 0.8


def test_inspect_shows_each_channels_share(stripes):
    """Under a chain there is one order, so a plane's value is the fall in error when it arrives."""
    pixels = np.arange(256, dtype=np.uint8).reshape(16, 16)
    falls = -np.diff([np.mean((pixels.astype(int) % (256 >> planes)) ** 2.0) for planes in range(9)])
    channels = codec.inspect(codec.encode(pixels, model="stripes")).channels
    assert [channel.share for channel in channels] == pytest.approx(falls / falls.sum(), rel=0.03)


def test_a_metric_changes_the_order_but_not_the_whole_picture(photo):
    def colour_error(original, decoded):
        return np.var(np.subtract(original, decoded, dtype=float), axis=2).mean()

    pixels = photo[:48, :48]
    streams = [codec.encode(pixels, metric=metric) for metric in ("mse", colour_error)]
    plain, tuned = (colour_error(pixels, codec.decode(stream[:250])) for stream in streams)
    assert tuned < plain and codec.decode(streams[0]) == codec.decode(streams[1])
