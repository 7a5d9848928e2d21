"""Uncompressed TIFF of every mode and type. Pillow lays out the tags, since tifffile cannot write EXIF."""

import io

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin, TiffTags

from codec.pictures.formats.tiff_samples import CMYK, LAB, MIN_IS_BLACK, RGB, STRAIGHT_ALPHA, flip_lab_signs
from codec.pictures.meaning import Samples
from codec.pictures.metadata import NUMERIC_MODES, PLAIN_MODES
from codec.pictures.tags import density_tags, descriptive_exif

_Tag = ExifTags.Base
_PHOTOMETRICS = {"RGB": RGB, "RGBA": RGB, "CMYK": CMYK, "LAB": LAB}
_SAMPLE_FORMATS = {"u": 1, "i": 2, "f": 3}


def write(samples: Samples) -> bytes:
    values, metadata = samples.values, samples.metadata
    mode = PLAIN_MODES[values.shape[2]] if metadata.mode in ("", *NUMERIC_MODES) else metadata.mode
    if mode == "LA" and values.dtype == np.uint16 and not metadata.profile:  # Pillow could not open it
        values, mode = values[..., [0, 0, 0, 1]], "RGBA"
    values = flip_lab_signs(values) if mode == "LAB" else values
    height, width, components = values.shape
    bits = 1 if mode == "1" else metadata.bits[0] if metadata.bits else 8 * values.itemsize
    strip = _packed(values.reshape(height, -1), bits)
    exif = Image.Exif()
    exif.load(metadata.exif)
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags.update(descriptive_exif(exif))
    tags.update(density_tags(metadata))
    tags.update(
        {
            _Tag.ImageWidth: width,
            _Tag.ImageLength: height,
            _Tag.BitsPerSample: (bits,) * components,
            _Tag.Compression: 1,
            _Tag.PhotometricInterpretation: _PHOTOMETRICS.get(mode, MIN_IS_BLACK),
            _Tag.StripOffsets: 0,  # Pillow counts it from the end of the tags
            _Tag.SamplesPerPixel: components,
            _Tag.RowsPerStrip: height,
            _Tag.StripByteCounts: strip.nbytes,
            _Tag.PlanarConfiguration: 1,
            _Tag.SampleFormat: (_SAMPLE_FORMATS[values.dtype.kind],) * components,
        }
    )
    if mode in ("LA", "RGBA"):
        tags[_Tag.ExtraSamples] = STRAIGHT_ALPHA
    for tag, kind, data in (
        (_Tag.InterColorProfile, TiffTags.UNDEFINED, metadata.profile),
        (_Tag.XMLPacket, TiffTags.BYTE, metadata.xmp),
    ):
        if data:
            tags.tagtype[tag], tags[tag] = kind, data
    file = io.BytesIO()
    tags.save(file)
    file.write(strip.data)
    return file.getvalue()


def _packed(rows: np.ndarray, bits: int) -> np.ndarray:
    if bits == 8 * rows.itemsize:
        return np.ascontiguousarray(rows, rows.dtype.newbyteorder("<"))
    shifts = np.arange(bits, dtype=rows.dtype)[::-1]
    return np.stack([np.packbits(row[:, None] >> shifts & 1) for row in rows])
