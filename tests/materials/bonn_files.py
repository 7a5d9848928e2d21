"""Writes the University of Bonn's .btf files, from their layout alone. It shares no code with the reader."""

import struct

import numpy as np

RINGS = [(0, 1, 0), (11, 6, 15), (23.5, 12, 0), (30, 12, 15), (37.5, 12, 0), (45, 18, 0), (52.5, 18, 7.5)]
RINGS += [(60, 24, 0), (67.5, 24, 7.5), (75, 24, 0)]
UBO2014 = np.array([(theta, first + 360 * j / count) for theta, count, first in RINGS for j in range(count)])
"""Theta and phi in degrees."""


def head(signature, lights, views, width, height, version=4, cosine=False, channels=b"RGB"):
    table = struct.pack("<I80s80s80s4f", version, b"dome", b"camera", b"flash", 10, 1, 1, 1)
    if version >= 2:
        table += struct.pack("<I", cosine)
    if version >= 3:
        table += struct.pack("<I", 0)
    if version >= 4:
        table += struct.pack("<I", len(channels)) + b"".join(struct.pack("<IB", 1, name) for name in channels)
    listed = struct.pack("<I", len(lights)) + np.radians(lights).astype("<f4").tobytes()
    directions = b"".join(struct.pack("<2f", *np.radians(view)) + listed for view in views)
    counts = struct.pack("<I", len(views)), struct.pack("<II", width, height)
    rotations = struct.pack("<I", 0) if signature.endswith(b"R") else b""
    return signature + struct.pack("<I", len(table) + 4) + table + counts[0] + directions + counts[1] + rotations


def factor(rows, columns, size=2):
    fields = struct.pack("<BIII", size, rows.shape[1], len(rows), len(columns))
    return fields + b"".join(
        np.asarray(part, f"<f{size}").tobytes() for part in (np.ones(rows.shape[1]), rows, columns)
    )


def fmf(geometry, rows, columns, log=False, size=2, signature=b"!FMF12FCER", **table):
    """`geometry` is lights, views, width and height. `rows` run over views, lights and RGB."""
    extension = struct.pack("<BIII", 2, log, 0, 0) if signature == b"!FMF12FCER" else b""
    rank = struct.pack("<I", rows.shape[1])
    return head(signature, *geometry, **table) + extension + rank + factor(rows, columns, size)


def dfmf(geometry, factors, model=0, mean=(0, 0, 0), matrix=(1, 0, 0, 0, 1, 0, 0, 0, 1), size=2):
    """`factors` holds rows and columns for each stored channel."""
    colour = struct.pack("<Ii12f", max(rows.shape[1] for rows, _ in factors), model, *mean, *matrix)
    return head(b"!DFMF08FCR", *geometry) + colour + b"".join(factor(*pair, size) for pair in factors)


def bdi(geometry, values, mask=None, lines=4):
    """`values` is texels, directions and RGB. With a `mask`, the texels outside it are left out."""
    kept = np.ones(len(values), bool) if mask is None else mask
    parts = [head(b"!BDIF06R2!", *geometry), struct.pack("<IB", lines, 0 if mask is None else 2), kept.tobytes()]
    parts.append(struct.pack("<I", 0))
    for start in range(0, len(values), step := lines * geometry[2]):
        chunk = values[start : start + step][kept[start : start + step]].astype("<f2").tobytes()
        parts += [struct.pack("<I", len(chunk)), chunk]
    return b"".join(parts)
