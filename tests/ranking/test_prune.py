import copy

import pytest
import torch
from torch import nn

import codec
from ranking.networks import Lit, Residual, conv_decoder, masked, mlp, random

Seq = nn.Sequential


class Binarise(nn.Module):
    def forward(self, x):
        return x + (x.sign() - x).detach() if x.shape[0] > 0 else x


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def settled(layer):
    layer.running_mean.normal_()
    layer.running_var.uniform_(0.5, 2)
    return layer


def conv_encoder(*tail):
    return Seq(nn.Conv2d(3, 6, 3, padding=1), nn.ReLU(), nn.Conv2d(6, 6, 4, stride=2, padding=1), *tail)


VECTORS, PICTURES = (9, 12), (3, 3, 8, 10)
PAIRS = {
    "dense": lambda: (mlp(12, 6, 6), mlp(6, 16, 12), VECTORS),
    "no bias": lambda: (nn.Linear(12, 6, bias=False), nn.Linear(6, 12, bias=False), VECTORS),
    "other input width": lambda: (mlp(12, 9, 6), mlp(6, 16, 3), VECTORS),
    "norms": lambda: (
        Seq(nn.Linear(12, 6), settled(nn.BatchNorm1d(6)), nn.PReLU(6)),
        Seq(settled(nn.BatchNorm1d(6)), nn.ReLU(inplace=True), nn.Dropout(), nn.Linear(6, 12)),
        VECTORS,
    ),
    "convolutional": lambda: (conv_encoder(nn.Tanh(), Binarise()), conv_decoder(6), PICTURES),
    "transposed": lambda: (conv_encoder(), nn.ConvTranspose2d(6, 3, 4, stride=2, padding=1), PICTURES),
    "padded apart": lambda: (
        conv_encoder(),
        Seq(nn.Upsample(scale_factor=2), nn.ZeroPad2d(1), nn.Conv2d(6, 3, 3)),
        PICTURES,
    ),
    "sigmoid first": lambda: (conv_encoder(), Seq(nn.Sigmoid(), conv_decoder(6)), PICTURES),
    "flattened": lambda: (
        conv_encoder(),
        Seq(nn.Flatten(), nn.Linear(120, 240), nn.Unflatten(1, (3, 8, 10))),
        PICTURES,
    ),
    "unflattened": lambda: (
        Seq(conv_encoder(), nn.Flatten(), nn.Linear(120, 6)),
        Seq(nn.Unflatten(1, (6, 1, 1)), nn.ConvTranspose2d(6, 3, (8, 10))),
        PICTURES,
    ),
}


def count(*networks):
    return sum(parameter.numel() for network in networks for parameter in network.parameters())


def ranked(encoder, decoder, data, **options):
    with torch.no_grad():
        latents = copy.deepcopy(encoder).eval()(data)
    return latents, codec.rank(decoder, latents, max_orders=8, **options)


@pytest.mark.filterwarnings("ignore:no weights of")
@pytest.mark.parametrize("baseline", [0.0, [0.5, -1, 2, 0, 0.25, 1]])
@pytest.mark.parametrize("kind", PAIRS)
def test_pruned_pair_equals_the_masked_original_and_trains_on(kind, baseline):
    torch.manual_seed(0)
    encoder, decoder, shape = PAIRS[kind]()
    data, before = random(*shape), copy.deepcopy(Seq(encoder, decoder).state_dict())
    latents, ranking = ranked(encoder, decoder, data, baseline=baseline)
    pair = Seq(*codec.prune(encoder, decoder, ranking, k=3))

    assert all(module.training for module in (*pair.modules(), *encoder.modules(), *decoder.modules()))
    torch.testing.assert_close(Seq(encoder, decoder).state_dict(), before, rtol=0, atol=0)
    expected = decoder.eval()(masked(latents, ranking.kept(3), baseline)).detach()
    torch.testing.assert_close(pair.eval()(data), expected)
    assert pair[0](data).shape[1] == 3
    assert count(pair) < count(encoder, decoder)

    optimiser, losses = torch.optim.Adam(pair.parameters(), 1e-2), []
    for _ in range(10):
        optimiser.zero_grad()
        losses.append((pair(data) - 0.5).square().mean())
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0]
    assert all(parameter.grad is not None for parameter in pair.parameters())


def test_further_inputs_groups_and_a_ranking_from_json():
    decoder, latents, inputs = Lit(6), random(20, 6), {"light": random(20, 3, seed=2), "view": random(20, 3, seed=3)}
    ranking = codec.rank(decoder, latents, inputs=inputs, baseline="mean", groups=[[0, 5], [1], [2, 3, 4]])
    encoder, narrow = codec.prune(None, decoder, codec.Ranking.from_json(ranking.to_json()), k=2)
    kept = ranking.kept(2)
    assert encoder is None
    assert narrow.first.in_features == 3 + len(kept)
    expected = decoder(masked(latents, kept, latents.mean(0)), **inputs)
    torch.testing.assert_close(narrow(latents[:, kept], **inputs), expected)


def test_both_heads_of_a_variational_encoder_are_cut():
    class Variational(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.mean, self.spread = nn.Linear(12, 6), nn.Linear(6, 6), nn.Linear(6, 6)

        def forward(self, x):
            return self.mean(self.body(x)), self.spread(self.body(x)).exp()

    decoder = mlp(6, 12)
    encoder, _ = codec.prune(Variational(), decoder, codec.rank(decoder, random(8, 6)), k=2)
    assert (encoder.body.out_features, encoder.mean.out_features, encoder.spread.out_features) == (6, 2, 2)


def test_coverage_chooses_k_and_all_channels_give_plain_copies():
    encoder, decoder = mlp(12, 6), mlp(6, 12)
    _, ranking = ranked(encoder, decoder, random(*VECTORS))
    assert codec.prune(encoder, decoder, ranking, coverage=0.5)[0][0].out_features == ranking.k_for(0.5)
    whole = codec.prune(encoder, decoder, ranking, k=6)[1]
    assert whole is not decoder
    assert torch.equal(whole[0].weight, decoder[0].weight)


@pytest.mark.filterwarnings("ignore:no weights of")
def test_a_pruned_decoder_can_be_ranked_and_pruned_again():
    encoder, decoder, data = conv_encoder(), conv_decoder(6), random(*PICTURES)
    for k in (4, 2):
        latents, ranking = ranked(encoder, decoder, data, baseline=0.5)
        expected = decoder(masked(latents, ranking.kept(k), 0.5))
        encoder, decoder = codec.prune(encoder, decoder, ranking, k=k)
        torch.testing.assert_close(decoder(encoder(data)), expected)


@pytest.mark.parametrize(
    ("pair", "cause"),
    [
        (lambda: (mlp(12, 6), Seq(nn.LayerNorm(6), nn.Linear(6, 12)), VECTORS), "mixes.*LayerNorm"),
        (lambda: (Seq(nn.Linear(12, 6), nn.Softmax(1)), mlp(6, 12), VECTORS), "encoder mixes.*Softmax"),
        (lambda: (Seq(nn.Linear(12, 6), nn.LayerNorm(6)), mlp(6, 12), VECTORS), "encoder mixes.*LayerNorm"),
        (lambda: (mlp(12, 6), Function(lambda z: z.repeat(1, 2)), VECTORS), "without passing a dense"),
        (lambda: (mlp(12, 6), Seq(Function(lambda z: z.view(-1, 6)), mlp(6, 12)), VECTORS), "old width"),
        (lambda: (Function(lambda x: x[:, :6]), mlp(6, 12), VECTORS), "does not end in a dense"),
        (lambda: (conv_encoder(), nn.Conv2d(6, 3, 1, groups=3), PICTURES), "grouped convolution"),
        (lambda: (conv_encoder(Residual(6)), conv_decoder(6), PICTURES), "also feed.*body.0"),
        (lambda: (mlp(12, 6), nn.utils.parametrizations.weight_norm(nn.Linear(6, 12)), VECTORS), "parametrisation"),
    ],
)
def test_a_bottleneck_that_cannot_be_pruned_is_refused_with_its_cause(pair, cause):
    encoder, decoder, shape = pair()
    _, ranking = ranked(encoder, decoder, random(*shape))
    with pytest.raises(codec.CodecError, match=f"cannot be pruned.*{cause}"):
        codec.prune(encoder, decoder, ranking, k=3)


@pytest.mark.parametrize("k", [0, 7, 2.5, True, "2"])
def test_bad_k(k):
    decoder = mlp(6, 12)
    with pytest.raises(codec.CodecError, match="k must be a whole number from 1 to 6"):
        codec.prune(None, decoder, codec.rank(decoder, random(4, 6)), k=k)


def test_networks_that_do_not_match_the_ranking():
    decoder = mlp(6, 12)
    ranking = codec.rank(decoder, random(4, 6))
    with pytest.raises(codec.CodecError, match="decoder does not take the ranking's latents"):
        codec.prune(None, mlp(5, 12), ranking, k=2)
    with pytest.raises(codec.CodecError, match="ranking has 6 channels"):
        codec.prune(mlp(12, 5), decoder, ranking, k=2)
    odd = Seq(Function(lambda x: x.view(len(x), 7, 4).mean(1)), nn.Linear(4, 6))
    with pytest.raises(codec.CodecError, match="pass example="):
        codec.prune(odd, decoder, ranking, k=2)
    assert codec.prune(odd, decoder, ranking, k=2, example=random(8, 28))[0][1].out_features == 2
