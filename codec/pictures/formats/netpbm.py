"""PBM, PGM, PPM and PFM."""

import re
from typing import Any

import numpy as np

from codec.errors import CodecError
from codec.pictures.meaning import FULL_RANGE, Samples, widen

_GAP = rb"(?:\s|#[^\r\n]*+)++"
_HEADER = re.compile(rb"P([2356])%s\d+%s\d+%s(\d+)" % (_GAP, _GAP, _GAP))
_NEXT_PICTURE = re.compile(rb"\s*P[1-6]\s")


def true_values(image: Any, data: bytes) -> np.ndarray | None:
    if not (header := _HEADER.match(data)):
        return None
    is_text, white, start = header[1] in b"23", int(header[2]), image.tile[0].offset
    shape = image.height, image.width, len(image.getbands())
    count = shape[0] * shape[1] * shape[2]
    if not is_text and _NEXT_PICTURE.match(data, start + count * (1 if white < 256 else 2)):
        raise CodecError("this PPM file holds several pictures in a row; split it first")
    if white < 256:
        return None
    if is_text:
        values = np.fromstring(re.sub(rb"#[^\r\n]*", b"", data[start:]), np.int64, sep=" ")
    else:
        values = np.frombuffer(data, ">u2", min(count, (len(data) - start) // 2), start)
    if len(values) < count:
        raise ValueError("it is truncated")
    return widen(values[:count].clip(0, white).astype(np.uint16).reshape(shape), white)


def interpret(samples: Samples, image: Any, data: bytes) -> Samples:
    if (scale := image.info.get("scale", 1)) != 1:
        raise CodecError(
            f"this PFM file has the scale {scale:g}, which programs apply in different ways; save it as TIFF"
        )
    header = _HEADER.match(data)
    is_widened = header and int(header[2]) < 65535 and samples.values.dtype == np.uint16
    return samples.described(bits=FULL_RANGE) if is_widened else samples
