"""Plugins that need no torch, so the processes of a test start quickly, and that can misbehave on request."""

import os
import signal
import time
import warnings
from pathlib import Path
from typing import ClassVar

import numpy as np

from codec import CodecWarning
from codec.model import Analysis, Latents, Model


class BitPlanes(Latents):
    def __init__(self, shape, depth, source=None):
        self.known, self.depth, self.source = np.zeros(shape, f"u{depth // 8}"), depth, source

    def code(self, channel, lane, coder):
        shift = self.depth - 1 - channel
        bits = None if self.source is None else self.source.ravel() >> shift & 1
        bits = coder.code(np.ones((self.known.size, 2), np.int32), bits)
        self.known.ravel()[: len(bits)] |= bits.astype(self.known.dtype) << shift

    def synthesise(self):
        return self.known.copy()


class Planes(Model):
    """Lossless bit planes."""

    settings: ClassVar = {"pause": float, "fatal_width": int}

    def analyse(self, source, request):
        time.sleep(request.settings.get("pause", 0))
        if source.shape[1] == request.settings.get("fatal_width"):
            os.kill(os.getpid(), signal.SIGKILL)
        if os.environ.get("TOY_DIARY"):
            with Path(os.environ["TOY_DIARY"]).open("a") as diary:
                print(source.shape[1], file=diary)
        if os.environ.get("TOY_HANG"):
            sum(range(10**11))  # holds the interpreter's lock
        if source.shape[1] == 7:
            warnings.warn("seven columns\nare unlucky", CodecWarning, stacklevel=1)
        depth = 8 * source.itemsize
        values = [4.0**-plane for plane in range(depth)]
        return Analysis(source.shape, BitPlanes(source.shape, depth, source), [source.size / 8] * depth, values)

    def blank(self, header):
        return BitPlanes(header.shape, header.depth or 8)


class Listing(Planes):
    """Takes a folder whole: a row for each file."""

    takes_pictures = False

    def analyse(self, source, request):
        return super().analyse(np.zeros((len(list(Path(source).iterdir())), 1, 1), np.uint8), request)


def greet(parser):
    """Say hello, 100% sincerely."""
    parser.add_argument("name")
    return lambda arguments: print("hello", arguments.name)
