"""Decoded pictures as files. PNG and TIFF keep 16 bits."""

import io
import zlib
from typing import Any

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from codec.errors import CodecError
from codec.pictures.metadata import Metadata
from codec.pictures.presenting import to_pillow
from codec.pictures.tags import descriptive_exif

TIFF_ONLY_MODES = ("CMYK", "LAB", "I", "F")
_PNG_HEADER_END = 33
_LOSSY = ("JPEG", "MPO", "WEBP", "AVIF")
_LOSSY_QUALITY = 95


def picture_file(samples: np.ndarray, metadata: Metadata, suffix: str, quality: int | None = None) -> bytes:
    """The contents of a file of the format that `suffix` names, for what `decode(output="numpy")` gave."""
    samples = np.atleast_3d(samples)
    name = format_for(suffix, quality)
    if name == "PNG":
        return _png(samples, metadata)
    if name == "TIFF" and samples.dtype == np.uint16 and samples.shape[2] > 1:
        return _deep_tiff(samples, metadata)
    if name != "TIFF" and samples.dtype == np.uint16:
        samples = (samples >> 8).astype(np.uint8)
    return _through_pillow(to_pillow(samples, metadata), name, quality)


def format_for(suffix: str, quality: int | None = None) -> str:
    """Pillow's name for the format that `suffix` stands for, which must be able to take `quality`."""
    # The usual case need not import every format's module.
    name = "PNG" if suffix.lower() == ".png" else Image.registered_extensions().get(suffix.lower(), "")
    if name != "PNG" and (name not in Image.SAVE or name == "SHC"):
        raise CodecError(f"the suffix {suffix!r} names no picture format that can be written; try .png or .tif")
    if quality is not None and name not in _LOSSY:
        raise CodecError(f"{name} has no quality setting; only JPEG, WebP and AVIF have one")
    if quality is not None and quality not in range(101):
        raise CodecError(f"quality must be a whole number from 0 to 100, not {quality!r}")
    return name


def _through_pillow(image: Image.Image, name: str, quality: int | None = None) -> bytes:
    options: dict[str, Any] = {key: image.info[key] for key in ("icc_profile", "exif", "xmp") if key in image.info}
    if name in _LOSSY:
        options["quality"] = _LOSSY_QUALITY if quality is None else int(quality)
    file = io.BytesIO()
    try:
        if name == "TIFF":
            tags = descriptive_exif(image.getexif())
            if "xmp" in options:
                tags[ExifTags.Base.XMLPacket] = options["xmp"]
            options["exif"] = tags.tobytes()
        image.save(file, name, **options)
    except Exception as error:  # a mode that the format lacks, or a stream's EXIF that Pillow cannot lay out
        raise CodecError(f"cannot write this picture as {name}: {error}") from error
    return file.getvalue()


def _png(samples: np.ndarray, metadata: Metadata) -> bytes:
    if metadata.mode in TIFF_ONLY_MODES:
        raise CodecError(f"PNG cannot hold a picture of mode {metadata.mode}; write a .tif file")
    plain: bytes | bytearray
    if metadata.mode == "1":
        plain = _through_pillow(to_pillow(samples, Metadata("1")), "PNG")
    else:
        from imagecodecs import PNG, png_encode

        # Seven times as fast as Pillow's default, for a file that is a few percent larger.
        plain = png_encode(samples.ravel().reshape(samples.shape), level=1, filter=PNG.FILTER.PAETH)
    chunks = {
        b"iCCP": metadata.profile and b"ICC profile\0\0" + zlib.compress(metadata.profile),
        b"gAMA": metadata.gamma,
        b"cHRM": metadata.primaries,
        b"eXIf": metadata.exif,
        b"iTXt": metadata.xmp and b"XML:com.adobe.xmp\0\0\0\0\0" + metadata.xmp,
    }
    file = io.BytesIO()
    file.write(plain[:_PNG_HEADER_END])
    for kind, data in chunks.items():
        if data:
            PngImagePlugin.putchunk(file, kind, data)
    file.write(memoryview(plain)[_PNG_HEADER_END:])
    return file.getvalue()


def _deep_tiff(samples: np.ndarray, metadata: Metadata) -> bytes:
    import tifffile

    mode = metadata.mode_of(samples.shape[2])
    file = io.BytesIO()
    tifffile.imwrite(
        file,
        samples[..., [0, 0, 0, 1]] if mode == "LA" else samples,  # Pillow cannot open 16-bit grey with alpha
        photometric="separated" if mode == "CMYK" else "rgb",
        planarconfig="contig",
        extrasamples=["unassalpha"] if mode.endswith("A") else None,
        iccprofile=metadata.profile or None,
        extratags=[(ExifTags.Base.XMLPacket, "B", len(metadata.xmp), metadata.xmp, True)] if metadata.xmp else None,
        metadata=None,
    )
    return file.getvalue()
