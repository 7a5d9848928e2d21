"""Picture files of kinds that no library writes by itself, and shortcuts for reading them."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import tifffile

import codec
from codec import Limits
from codec.kinds import kind_of
from codec.pictures.metadata import Metadata
from codec.pictures.presenting import present
from codec.pictures.reading import read_picture
from codec.pictures.writing import picture_file

P3 = imagecodecs.cms_profile(
    "rgb", whitepoint=(0.3127, 0.329, 1), primaries=(0.68, 0.32, 1, 0.265, 0.69, 1, 0.15, 0.06, 1), gamma=2.2
)
LINEAR_GREY = imagecodecs.cms_profile("gray", whitepoint=(0.3127, 0.329, 1), gamma=1.0)
PQ, DISPLAY_P3 = bytes([9, 16, 0, 1]), bytes([12, 13, 0, 1])
MASTERING = struct.pack(">8H2I", 35400, 14600, 8500, 39850, 6550, 2300, 15635, 16450, 10_000_000, 50)
LIGHT_LEVEL = struct.pack(">2I", 10_000_000, 4_000_000)


def through(source, output="pil", **options):
    picture = read_picture(source, **options)
    return present(picture.pixels, picture.metadata, output)


def stored(source, **options):
    """The samples and the metadata that a stream would give back, if the model lost nothing."""
    picture = read_picture(source, **options)
    metadata = Metadata.unpack(picture.metadata, picture.pixels.shape[2], 8 * picture.pixels.itemsize, Limits())
    return present(picture.pixels, picture.metadata, "numpy"), metadata


def converted(source, suffix, quality=None, **options):
    return picture_file(*stored(source, **options), suffix, quality)


def exported(source, suffix):
    """What `codec decode` writes of the whole stream."""
    stream = codec.encode(source)
    header = codec.inspect(stream).header
    return picture_file(codec.decode(stream, output="numpy"), kind_of(header).metadata(header, Limits()), suffix)


def noise(dtype, components=1, bits=None, shape=(10, 13)):
    """Samples over the whole range of a type, both ends included. Floats run from 0 to 1."""
    random, dtype, shape = np.random.default_rng(components), np.dtype(dtype), (*shape, components)
    if dtype.kind == "f":
        values, low, high = random.random(shape).astype(dtype), 0, 1
    else:
        low, high = (0, 2**bits - 1) if bits else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        values = random.integers(low, high, shape, dtype, endpoint=True)
    values[0, 0], values[0, 1] = low, high
    return values


def tiff(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples[..., 0] if samples.shape[2:] == (1,) else samples, **options)
    return file.getvalue()


def tiff_pages(*pages):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        for samples, options in pages:
            writer.write(samples, metadata=None, **options)
    return file.getvalue()


def with_tag(data, code, value):
    file = io.BytesIO(data)
    with tifffile.TiffFile(file) as opened:
        opened.pages[0].tags[code].overwrite(value)
    return file.getvalue()


def png(samples, **chunks):
    plain = bytes(imagecodecs.png_encode(np.ascontiguousarray(samples)))
    added = (name.encode() + body for name, body in chunks.items())
    return plain[:33] + b"".join((len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in added) + plain[33:]


def netpbm(samples, white, text=False):
    height, width, components = samples.shape
    header = b"P%d\n# made by a test\n%d %d\n%d\n" % ((2 if text else 5) + (components == 3), width, height, white)
    if text:
        return header + "\n".join(" ".join(map(str, row.ravel())) for row in samples).encode() + b"\n"
    return header + samples.astype(">u2" if white > 255 else "u1").tobytes()


def fits(samples, **cards):
    axes = {f"NAXIS{number}": length for number, length in enumerate(samples.shape[::-1], 1)}
    bits = 8 * samples.itemsize * (-1 if samples.dtype.kind == "f" else 1)
    cards = {"SIMPLE": "T", "BITPIX": bits, "NAXIS": samples.ndim, **axes, **cards}
    header = "".join(f"{name:8}= {value:>20} / a remark".ljust(80) for name, value in cards.items()) + "END"
    data = samples[..., ::-1, :].astype(samples.dtype.newbyteorder(">")).tobytes()
    return header.ljust(2880).encode() + data + bytes(-len(data) % 2880)


def radiance(samples, header=b"", resolution=None):
    data = bytes(imagecodecs.rgbe_encode(np.ascontiguousarray(samples, np.float32)))
    usual = b"-Y %d +X %d" % samples.shape[:2]
    return data.replace(b"\n\n" + usual, b"\n" + header + b"\n" + (resolution or usual), 1)


def with_jp2_colour(data, body):
    """A JP2 file with another body in its colour box."""
    colour, header = data.index(b"colr") - 4, data.index(b"jp2h") - 4
    old = int.from_bytes(data[colour : colour + 4])
    size = int.from_bytes(data[header : header + 4]) + len(body) + 8 - old
    new = (len(body) + 8).to_bytes(4) + b"colr" + body
    return data[:header] + size.to_bytes(4) + data[header + 4 : colour] + new + data[colour + old :]


def with_crop(data, width, height, right=0, down=0):
    """An AVIF file whose profile of 28 bytes has become a clean aperture, so that no offset moves."""
    data = bytearray(data)
    at = data.index(b"colrprof")
    data[at : at + 36] = b"clap" + struct.pack(">8i", width, 1, height, 1, right, 1, down, 1)
    place, number = data.index(b"ipco") + 4, 1
    while place != at - 4:
        place, number = place + int.from_bytes(data[place : place + 4]), number + 1
    first = data.index(b"ipma") + 15
    listed = slice(first, first + data[first - 1])
    described, turns = ([each for each in data[listed] if each != number and (each > 131) == late] for late in (0, 1))
    data[listed] = bytes([*described, number | 128, *turns])
    return bytes(data)


def psd(samples, mode, bits=8, resources=b""):
    height, width, channels = samples.shape
    header = b"8BPS" + struct.pack(">H6xHIIHH", 1, channels, height, width, bits, mode)
    return header + bytes(4) + len(resources).to_bytes(4) + resources + bytes(6) + np.moveaxis(samples, 2, 0).tobytes()
