"""AVIF, and the properties that HEIC shares with it: crop, colour and the parts that lie beside the picture."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from codec.errors import CodecError
from codec.pictures.colour import pack_cicp
from codec.pictures.formats.boxes import Box, box, boxes, inside, with_body
from codec.pictures.meaning import Samples, warn_dropped, widen
from codec.pictures.metadata import Metadata

_HIGH_DEPTH, _TWELVE_BITS = 0x40, 0x20  # flags of an av1C box
_NCLX = struct.Struct(">4s3HB")
_LIGHT_UNIT = 10_000  # PNG counts in ten-thousandths of the cd/m² that these boxes count in
_FURTHER_PARTS = {
    "HDR gain map": (b"tmap", b"aux:hdrgainmap"),
    "depth map": (b"auxiliary:depth", b"hevc:2015:auxid:2"),
}


def true_values(image: Any, data: bytes) -> np.ndarray | None:
    # A grid leaves this box to its tiles, and an animation may leave it to its track.
    configuration = _properties(data).get(b"av1C") or data[data.index(b"av1C") + 4 :][:4]
    if not configuration[2] & _HIGH_DEPTH:
        return None
    import imagecodecs

    bits = 12 if configuration[2] & _TWELVE_BITS else 10
    return widen(imagecodecs.avif_decode(data, index=image.tell()), (1 << bits) - 1)


def interpret(samples: Samples, image: Any, data: bytes) -> Samples:
    """Pillow gives the turn and the mirror as an orientation. The crop comes before both."""
    properties = _properties(data)
    if b"clap" in properties:
        if properties.get(b"ispe", b"")[4:] != struct.pack(">II", *image.size):
            raise CodecError("this AVIF image was resized before its file's crop was applied; pass the file itself")
        width, width_per, height, height_per, x, x_per, y, y_per = struct.unpack(">4IiIiI", properties[b"clap"])
        rows, columns = (
            _kept(image.height, height, height_per, y, y_per),
            _kept(image.width, width, width_per, x, x_per),
        )
        samples = replace(samples, values=samples.values[rows, columns])
    return interpret_colour(samples, image, data)


def _kept(whole: int, length: int, length_per: int, shift: int, shift_per: int) -> slice:
    """A clean aperture gives its length, and how far its centre is from the picture's, as fractions."""
    if length_per and shift_per:
        size = round(length / length_per)
        start = int((whole - size) / 2 + shift / shift_per)
        if size and 0 <= start <= whole - size:
            return slice(start, start + size)
    raise ValueError("its crop lies outside the picture")


def interpret_colour(samples: Samples, image: Any, data: bytes) -> Samples:
    properties, parts = _properties(data), {}
    if len(nclx := properties.get(b"nclx", b"")) >= _NCLX.size:
        _, primaries, transfer, *_ = _NCLX.unpack_from(nclx)
        parts["cicp"] = pack_cicp(primaries, transfer, samples.metadata.profile)
    if len(mastering := properties.get(b"mdcv", b"")) == 24:  # green, blue and red, where PNG has red first
        parts["mastering"] = mastering[8:12] + mastering[:8] + mastering[12:]
    if len(levels := properties.get(b"clli", b"")) == 4:
        parts["light_level"] = struct.pack(">II", *(level * _LIGHT_UNIT for level in struct.unpack(">HH", levels)))
    named = [bytes(found.body) for found in boxes(inside(data, b"meta", b"iprp", b"ipco")) if found.kind == b"auxC"]
    named.append(b"\0".join(_item_types(data)))
    for part, marks in _FURTHER_PARTS.items():
        if any(mark in name for mark in marks for name in named):
            warn_dropped(part)
    return samples.described(**parts)


def _item_types(data: bytes) -> Iterator[bytes]:
    if listing := inside(data, b"meta", b"iinf"):
        for entry in boxes(listing[8 if listing[0] else 6 :]):
            yield bytes(entry.body[10:14] if entry.body[0] > 2 else entry.body[8:12])


def _properties(data: bytes) -> dict[bytes, bytes]:
    """Those of the primary picture, by their kind. A colour box goes by the kind of its contents."""
    listed: list[Box] = list(boxes(inside(data, b"meta", b"iprp", b"ipco")))
    _, numbers = _primary_associations(data)
    own = (listed[number - 1] for number in numbers if 0 < number <= len(listed))
    return {bytes(each.body[:4]) if each.kind == b"colr" else each.kind: bytes(each.body) for each in own}


def _primary_associations(data: bytes) -> tuple[int, list[int]]:
    """Where the primary picture's count of properties stands in the ipma box, and their numbers."""
    table, primary = inside(data, b"meta", b"iprp", b"ipma"), int.from_bytes(inside(data, b"meta", b"pitm")[4:])
    at = 8
    while at < len(table):
        id_size, width = 4 if table[0] else 2, 1 + (table[3] & 1)
        item, at = int.from_bytes(table[at : at + id_size]), at + id_size
        end = at + 1 + table[at] * width
        if item == primary:
            entries = (int.from_bytes(table[start : start + width]) for start in range(at + 1, end, width))
            return at, [entry % (1 << 8 * width - 1) for entry in entries]  # the top bit says "essential"
        at = end
    return at, []


def with_colour(data: bytes, metadata: Metadata) -> bytes:
    """A still picture that libavif wrote, with the code points and HDR boxes that Pillow cannot ask of it."""
    if metadata.cicp:  # the container's code points overrule those in the AV1 stream
        old = _properties(data)[b"nclx"]
        data = data.replace(old, old[:4] + struct.pack(">HH", *metadata.cicp[:2]) + old[8:], 1)
    if mastering := metadata.mastering:
        data = _with_property(data, box(b"mdcv", mastering[4:12] + mastering[:4] + mastering[12:]))
    if metadata.light_level:
        levels = (min(round(level / _LIGHT_UNIT), 65535) for level in struct.unpack(">II", metadata.light_level))
        data = _with_property(data, box(b"clli", struct.pack(">HH", *levels)))
    return data


def _with_property(data: bytes, new: bytes) -> bytes:
    """This relies on libavif's layout: one byte an association, 32-bit offsets, and the pictures after the boxes."""
    meta = inside(data, b"meta")
    properties = inside(meta, b"iprp")
    listed, table = bytes(inside(properties, b"ipco")) + new, bytearray(inside(properties, b"ipma"))
    at, _ = _primary_associations(data)
    table[at] += 1
    table.insert(at + table[at], len(list(boxes(listed))))
    locations, at = bytearray(inside(meta, b"iloc")), 8
    while at < len(locations):
        (extents,) = struct.unpack_from(">4xH", locations, at)
        for place in range(at + 6, at := at + 6 + 8 * extents, 8):
            locations[place : place + 4] = (int.from_bytes(locations[place : place + 4]) + len(new) + 1).to_bytes(4)
    grown = with_body(with_body(properties, b"ipco", listed), b"ipma", bytes(table))
    return with_body(data, b"meta", bytes(4) + with_body(with_body(meta, b"iprp", grown), b"iloc", bytes(locations)))
