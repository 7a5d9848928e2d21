"""The bundled models keep the contract, and `check_model` catches those that do not."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import codec
from codec.model import Analysis, Latents, Model
from codec.testing import check_model


@pytest.mark.parametrize("model", ["cae", "image"])
def test_picture_models_conform(model):
    check_model(model)


def test_the_material_model_conforms():
    lights = np.array([(x, y, 1) for x, y in itertools.product((-0.7, 0, 0.7), repeat=2)], np.float32)
    albedo = np.random.default_rng(0).random((12, 10, 3), np.float32)
    check_model("material", [(albedo / np.linalg.norm(lights, axis=1)[:, None, None, None], lights)], effort=0.002)
    with pytest.raises(codec.CodecError, match="at least one small source"):
        check_model("material")


class Planes(Latents):
    """The top two bits of each sample."""

    def __init__(self, shape, depth, source=None):
        self.known, self.depth, self.source = np.zeros(shape, f"uint{depth}"), depth, source

    def prior(self):
        return np.ones((self.known.size, 2), np.int32)

    def code(self, channel, lane, coder):
        shift = self.depth - 1 - channel
        bits = coder.code(self.prior(), None if self.source is None else self.source.ravel() >> shift & 1)
        self.keep(bits.astype(self.known.dtype) << shift)

    def keep(self, bits):
        self.known.ravel()[: len(bits)] |= bits

    def synthesise(self):
        return self.known.copy()


class Toy(Model):
    def analyse(self, source, request):
        return Analysis(source.shape, Planes(source.shape, 8 * source.itemsize, source), [source.size / 8] * 2, [4, 1])

    def blank(self, header):
        if header.channels != 2:
            raise codec.CodecError("it must have two channels")
        return Planes(header.shape, header.depth)


def test_a_sound_model_passes():
    check_model(Toy)


def add_whole(self, bits):
    self.known += bits.reshape(self.known.shape)


def narrow_to_corners(self, view):
    if view.reduce > 1:
        self.view, self.synthesise = view, lambda: self.known[:: view.reduce, :: view.reduce]


def analyse_anew(self, source, request, analyse=Toy.analyse, calls=itertools.count()):  # noqa: B008
    return replace(analyse(self, source, request), side=str(next(calls)).encode())


@pytest.mark.parametrize(
    ("owner", "name", "fault", "named"),
    [
        (Planes, "prior", lambda self: np.full((self.known.size, 2), 0.5), "not a table of integers"),
        (Planes, "prior", lambda self: np.full((self.known.size, 2), 40_000), "sums to over"),
        (Planes, "prior", lambda self: np.full((self.known.size, 2), 1 + (self.source is None)), "prior differs"),
        (Planes, "keep", add_whole, "every cut after the header decodes"),
        (Planes, "keep", lambda self, bits: None, "the channels improve the data"),
        (Planes, "copy", lambda self: self, "same symbols give them different data|copies are independent"),
        (Planes, "reveal", lambda self, channel: None, "revealing a channel"),
        (Planes, "synthesise", lambda self: self.known.astype(np.uint8), r"source 6.*not.*uint16"),
        (Planes, "narrow", lambda self, view: setattr(self, "view", view), "a box is that part"),
        (Planes, "narrow", narrow_to_corners, "a reduced picture looks like the whole"),
        (Toy, "exact", True, "gives back every sample"),
        (Planes, "precedence", [(0, 1), (1, 0)], "cycle"),
        (Toy, "analyse", analyse_anew, "one source gives one stream"),
        (Toy, "blank", lambda self, header: [Planes(header.shape, header.depth)][header.channels - 2], "hostile"),
    ],
)
def test_a_broken_promise_is_named(monkeypatch, owner, name, fault, named):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError, match=named):
        check_model(Toy)
