"""What a stored stream holds: the hash of its symbols, and its pixels."""

import hashlib

import numpy as np

import codec
from codec.entropy import lane_decoder
from codec.frames import read_frames
from codec.header import read_header
from codec.lanes import unweave
from codec.registry import model_for

LIGHT, VIEW = (0.3, 0.2, 0.93), (0, 0, 1)


class _Hashing:
    def __init__(self, decoder, digest):
        self._decoder, self._digest = decoder, digest

    def code(self, frequencies, symbols):
        decoded = self._decoder.code(frequencies, symbols)
        self._digest.update(decoded.astype(np.uint8).tobytes())
        return decoded


def symbols_hash(stream):
    """SHA-256 of every symbol as a byte, frame after frame and lane after lane."""
    header, start = read_header(stream, codec.Limits())
    latents, digest = model_for(header, None).blank(header), hashlib.sha256()
    for frame in read_frames(header, stream, start, set()):
        if frame.channel in latents.joins:
            latents.join(frame.channel)
        for index, lane in enumerate(unweave(frame.payload, frame.payload_size, latents.lanes_of(frame.channel))):
            latents.code(frame.channel, index, _Hashing(lane_decoder(lane), digest))
    return digest.hexdigest()


def pixels(stream):
    decoded = codec.decode(stream, output="numpy")
    return decoded if isinstance(decoded, np.ndarray) else decoded.render(light=LIGHT, view=VIEW)
