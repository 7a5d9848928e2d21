"""Autoencoders as people write them. This imports nothing of the project, so a process without it can reload them."""

from dataclasses import dataclass

import torch
from torch import nn
from torch.nn import functional


class TwoHeads(nn.Module):
    def __init__(self, latent=6):
        super().__init__()
        self.body, self.mean, self.log_variance = nn.Linear(12, 24), nn.Linear(24, latent), nn.Linear(24, latent)
        self.first, self.last = nn.Linear(latent, 24), nn.Linear(24, 12)

    def encode(self, x):
        hidden = functional.gelu(self.body(x))
        return self.mean(hidden), self.log_variance(hidden)

    def decode(self, z):
        return self.last(functional.gelu(self.first(z)))


class Sampling(TwoHeads):
    """It samples only in training, and keeps its KL term."""

    def encode(self, x):
        mean, log_variance = super().encode(x)
        self.kl = (mean**2 + log_variance.exp() - log_variance - 1).sum() / 2
        return mean + torch.randn_like(mean) * (log_variance / 2).exp() if self.training else mean


class AlwaysSampling(TwoHeads):
    def encode(self, x):
        mean, log_variance = super().encode(x)
        return mean, log_variance, torch.distributions.Normal(mean, (log_variance / 2).exp()).rsample()


class Distributions(TwoHeads):
    def encode(self, x):
        mean, spread = super().encode(x)
        return torch.distributions.Normal(mean, functional.softplus(spread))

    def decode(self, z):
        return torch.distributions.Normal(super().decode(z), 1.0)


@dataclass
class Decoded:
    features: torch.Tensor
    reconstruction: torch.Tensor


class OneHead(nn.Module):
    """One layer for both, split by a remembered width. Its hidden layer is as wide by chance."""

    def __init__(self, latent=6):
        super().__init__()
        self.hidden, self.n, self.latent_dim = 6, latent, latent
        self.head, self.first, self.last = nn.Linear(12, 2 * latent), nn.Linear(latent, 6), nn.Linear(6, 12)

    def encode(self, x):
        log_variance, mean = self.head(x).split(self.n, dim=1)
        return {"logvar": log_variance, "mu": mean}

    def decode(self, z):
        features = self.first(z.view(-1, self.latent_dim)).view(-1, self.hidden).tanh()
        return Decoded(features, self.last(features))


class Interleaved(TwoHeads):
    def __init__(self, latent=6):
        super().__init__(latent)
        del self.mean, self.log_variance
        self.head = nn.Linear(24, 2 * latent)

    def encode(self, x):
        return self.head(self.body(x).relu()).unflatten(1, (-1, 2)).unbind(2)


class SideBySide(Interleaved):
    """It leaves the splitting to its caller."""

    def encode(self, x):
        return self.head(self.body(x).relu())


class Transformer(nn.Module):
    """Tokens of 12 numbers, with the channels last. The blocks are as wide as the latents were at first."""

    def __init__(self, latent=6):
        super().__init__()
        self.embed, self.down = nn.Linear(12, 6), nn.Linear(6, latent)
        self.up, self.out = nn.Linear(latent, 6), nn.Linear(6, 12)
        self.before, self.after = (nn.TransformerEncoderLayer(6, 2, 12, batch_first=True) for _ in range(2))
        self.places = nn.Parameter(torch.randn(10, 6))

    def encode(self, x):
        return self.down(self.before(self.embed(x) + self.places))

    def decode(self, z):
        return (self.out(self.after(self.up(z) + self.places)),)
