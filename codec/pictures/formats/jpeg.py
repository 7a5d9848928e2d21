"""JPEG: the parts that follow the picture in its file, and the resolution that Pillow makes up."""

from typing import Any

from codec.pictures.meaning import Samples, warn_dropped
from codec.pictures.tags import exif_density, exif_of
from codec.pictures.xmp import GAIN_MAP_NAMESPACES

SIGNATURE = b"\xff\xd8\xff"
_GAIN_MAP_MARKS = (*GAIN_MAP_NAMESPACES, b"urn:iso:std:iso:ts:21496:-1", b"aux:hdrgainmap")
_VIDEO_MARKS = (b"Camera:MotionPhoto", b"Camera:MicroVideo")
_ENTRIES = 0xB002  # of a multi-picture file's index
_JFIF_UNITS = (1, 2)


def interpret(samples: Samples, image: Any, data: bytes) -> Samples:
    if not image.tell():
        for part in _further_parts(image, data):
            warn_dropped(part)
    if image.info.get("jfif_unit") in _JFIF_UNITS or "exif" not in image.info:
        return samples
    # Without a unit in JFIF, Pillow takes EXIF's horizontal resolution for both, or else says 72.
    return samples.described(**{"resolution": b""} | exif_density(exif_of(image)))


def _further_parts(image: Any, data: bytes) -> list[str]:
    markers = b"".join(body for _, body in image.applist)
    # Apple's gain map announces itself only in its own markers, further on in the file.
    searched = markers + data if "mp" in image.info else markers
    kinds = [entry["Attribute"]["MPType"] for entry in (getattr(image, "mpinfo", None) or {}).get(_ENTRIES, ())]
    found = {
        "HDR gain map": any(mark in searched for mark in _GAIN_MAP_MARKS),
        "video": any(mark in markers for mark in _VIDEO_MARKS),
        "second view (frame 1)": any(kind.startswith("Multi-Frame") for kind in kinds[1:]),
    }
    return [part for part, is_there in found.items() if is_there]
