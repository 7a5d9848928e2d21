"""A model whose every result can be worked out by hand."""

import numpy as np
import torch
from safetensors.torch import save

from codec.model import Analysis, Latents, Model
from codec.training import Trainee

PLANES = 8


class StripeLatents(Latents):
    """A channel is a bit plane, and a lane is every third sample."""

    lanes = 3
    precedence = tuple((plane, plane + 1) for plane in range(PLANES - 1))

    def __init__(self, shape, source=None):
        self.known, self.source = np.zeros(shape, np.uint8), source

    def code(self, channel, lane, coder):
        known, shift = self.known.ravel()[lane :: self.lanes], PLANES - 1 - channel
        bits = None if self.source is None else self.source.ravel()[lane :: self.lanes] >> shift & 1
        bits = coder.code(np.tile([3, 2], (len(known), 1)), bits)
        known[: len(bits)] |= bits.astype(np.uint8) << shift

    def synthesise(self):
        return self.known.copy()


class Line(Trainee):
    """Learns y = 3x + 1. `stop_at` interrupts it before that many batches."""

    stop_at = None

    def __init__(self):
        self.network, self.batches = torch.nn.Linear(1, 1), 0

    def optimisers(self):
        return [torch.optim.Adam(self.network.parameters(), 0.3)]

    def loss(self, random, device):
        self.batches += 1
        if self.batches == self.stop_at:
            raise KeyboardInterrupt
        x = torch.tensor(random.normal(size=(8, 1)), dtype=torch.float32, device=device)
        return (self.network(x) - 3 * x - 1).square().mean()

    def export(self):
        return save(self.network.state_dict())


class Stripes(Model):
    def analyse(self, source, request):
        return Analysis(source.shape, StripeLatents(source.shape, source), [source.size / 8] * PLANES)

    def blank(self, header):
        return StripeLatents(header.shape)

    @classmethod
    def trainee(cls, pictures, start, settings):
        return Line()
