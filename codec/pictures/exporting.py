"""Pictures in the formats other than PNG, each with as much as it can hold and the rest converted."""

import io
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from codec.errors import CodecError
from codec.pictures.colour import as_profile, hdr_transfer, profile_space
from codec.pictures.formats import avif, jpeg2000, tiff_writing
from codec.pictures.meaning import Samples
from codec.pictures.metadata import EXIF_PREFIX, unpack_density
from codec.pictures.presenting import to_pillow
from codec.pictures.rendering import in_eight_bits, in_full_range, in_srgb, space_of
from codec.pictures.tags import exif_with_density

_LOSSY, _USUAL_QUALITY = ("JPEG", "MPO", "WEBP", "AVIF"), 95
_NEVER_WRITTEN = ("SHC", "ICNS", "BUFR", "GRIB", "HDF5", "WMF")  # Pillow resizes the second, and lacks the rest
# The kinds of colour that each format stores together with a profile. The others hold sRGB alone.
_PROFILED = {
    **dict.fromkeys(("JPEG", "MPO"), ("gray", "rgb", "cmyk")),
    **dict.fromkeys(("AVIF", "JPEG2000"), ("gray", "rgb")),
    "WEBP": ("rgb",),
}
_WITH_ALPHA = ("AVIF", "DDS", "GIF", "HEIF", "ICO", "IM", "JPEG2000", "PDF", "QOI", "SGI", "TGA", "WEBP")
_WITHOUT_GREY = ("QOI",)
_WITH_ONE_BIT = ("BMP", "DIB", "GIF", "IM", "MSP", "PALM", "PCX", "PDF", "PPM", "TGA", "XBM")
_CODESTREAM_SUFFIXES = (".j2k", ".j2c", ".jpc")
_LARGEST_ICON = 256
_JFIF_DENSITY = slice(14, 18)
_HDR_BITS = 10


def checked_format(suffix: str, quality: int | None) -> str:
    name = Image.registered_extensions().get(suffix.lower(), "")
    if name not in Image.SAVE or name in _NEVER_WRITTEN:
        raise CodecError(f"the suffix {suffix!r} names no picture format that can be written; try .png or .tif")
    if quality is not None and name not in _LOSSY:
        raise CodecError(f"{name} has no quality setting; only JPEG, WebP and AVIF have one")
    if quality is not None and quality not in range(101):
        raise CodecError(f"quality must be a whole number from 0 to 100, not {quality!r}")
    return name


def export(samples: Samples, name: str, suffix: str, quality: int | None) -> bytes:
    quality = _USUAL_QUALITY if quality is None else int(quality)
    try:
        samples = _with_colour_for(name, in_full_range(samples))
        if name == "TIFF":
            return tiff_writing.write(samples)
        if suffix == ".pfm" and samples.metadata.mode == "F":
            if samples.values.shape[2] > 1:
                raise CodecError("a PFM file is written only for grey; write a .tif file")
            return _saved(to_pillow(samples.values, samples.metadata), name)
        if name == "AVIF" and _suits_ten_bits(samples):
            return _hdr_avif(samples, quality)
        is_bare = suffix in _CODESTREAM_SUFFIXES
        return _through_pillow(
            _shown(samples, name, () if is_bare else _PROFILED.get(name, ())), name, is_bare, quality
        )
    except (CodecError, MemoryError, Warning):
        raise
    except Exception as error:  # a mode or a size that the format lacks, or a stream's EXIF that cannot be laid out
        raise CodecError(f"cannot write this picture as {name}: {error}") from error


def _with_colour_for(name: str, samples: Samples) -> Samples:
    """Only AVIF has code points. For the others a profile says the same, and says what gamma and primaries do."""
    metadata = samples.metadata
    if name == "AVIF" and metadata.cicp:
        return samples
    profile = as_profile(metadata, is_grey=space_of(samples) == "gray")
    if profile is None:
        kind = f"HDR ({hdr_transfer(metadata)})" if hdr_transfer(metadata) else "unusual"
        raise CodecError(
            f"{name} cannot hold this picture's {kind} colour, so it would show wrongly; write .png or .avif"
        )
    return samples.described(profile=profile, cicp=b"", gamma=b"", primaries=b"")


def _shown(samples: Samples, name: str, spaces: tuple[str, ...]) -> Samples:
    """The picture in 8 bits, in a kind of colour and with no more alpha than the format has."""
    samples = in_eight_bits(samples)
    space, profile = space_of(samples), samples.metadata.profile
    fits = space in spaces or (space == "gray" and profile_space(profile) in spaces)
    if not fits and (profile or space in ("cmyk", "lab")):
        samples = in_srgb(samples)
    values, mode = samples.values, samples.metadata.mode_of(samples.values.shape[2])
    if mode in ("LA", "RGBA"):
        if values[..., -1].min() == 255:
            values = values[..., :-1]
        elif name not in _WITH_ALPHA:
            raise CodecError(f"cannot write this picture as {name}, which has no alpha; write a .png file")
        elif name == "GIF":  # a pixel is clear or it is not
            opaque = values[..., -1:] >= 128
            values = np.dstack([values[..., :-1] * opaque, opaque * np.uint8(255)])
    if values.shape[2] == 2 or (values.shape[2] == 1 and name in _WITHOUT_GREY):
        values = values[..., [0, 0, *range(values.shape[2])]]
        if profile_space(samples.metadata.profile) == "gray":
            return _shown(in_srgb(samples), name, spaces)
    is_kept = mode == "CMYK" or (mode == "1" and name in _WITH_ONE_BIT)
    return replace(samples, values=values).described(mode=mode if is_kept else "")


def _through_pillow(samples: Samples, name: str, is_bare: bool, quality: int) -> bytes:
    metadata = samples.metadata
    image = to_pillow(samples.values, replace(metadata, cicp=b""))
    options: dict[str, Any] = {key: image.info[key] for key in ("icc_profile", "xmp", "dpi") if key in image.info}
    if name in ("WEBP", "AVIF"):
        options["exif"] = exif_with_density(metadata)
    elif metadata.exif:
        options["exif"] = EXIF_PREFIX + metadata.exif
    if name in _LOSSY:
        options["quality"] = quality
    if name in ("JPEG", "MPO") and not all(1 <= dpi <= 65535 for dpi in unpack_density(metadata.resolution)):
        options["exif"], options["dpi"] = exif_with_density(metadata), (0, 0)
    if name == "ICO":
        if max(image.size) > _LARGEST_ICON:
            raise CodecError(f"an ICO file holds at most {_LARGEST_ICON} pixels a side; write a .png file")
        options["sizes"] = [image.size]
    data = _saved(image, name, no_jp2=is_bare, **options)
    if name == "AVIF":
        return avif.with_colour(data, metadata)
    if name == "JPEG2000" and not is_bare:
        return jpeg2000.with_tags(data, metadata.profile, metadata.resolution)
    if name == "JPEG" and metadata.aspect and data[6:10] == b"JFIF":
        density = b"".join(number.to_bytes(2) for number in metadata.whole_aspect)
        return data[: _JFIF_DENSITY.start] + density + data[_JFIF_DENSITY.stop :]
    return data


def _saved(image: Image.Image, name: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, name, **options)
    return file.getvalue()


def _suits_ten_bits(samples: Samples) -> bool:
    """HDR curves band with Pillow's 8 bits. imagecodecs writes more, but has no place for a profile, EXIF or XMP."""
    metadata = samples.metadata
    further = metadata.profile, metadata.exif, metadata.xmp, metadata.resolution, metadata.aspect
    is_deep_colour = samples.values.dtype == np.uint16 and space_of(samples) == "rgb"
    return is_deep_colour and bool(hdr_transfer(metadata)) and not any(further)


def _hdr_avif(samples: Samples, quality: int) -> bytes:
    import imagecodecs

    primaries, transfer = samples.metadata.cicp[:2]
    values = samples.full_range() >> 16 - _HDR_BITS
    data = imagecodecs.avif_encode(values, quality, bitspersample=_HDR_BITS, primaries=primaries, transfer=transfer)
    return avif.with_colour(bytes(data), samples.metadata)
