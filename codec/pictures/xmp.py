"""XMP that is true of the picture as a stream holds it."""

import re

_ORIENTATION = re.compile(rb"""(tiff:Orientation(?:=["']|>))[2-8]""")
GAIN_MAP_NAMESPACES = (b"http://ns.adobe.com/hdr-gain-map/", b"http://ns.apple.com/HDRGainMap/")
# Google's container lists the gain maps, depth maps and videos that follow the picture in its file.
_OF_OTHER_PARTS = (*GAIN_MAP_NAMESPACES, b"http://ns.google.com/photos/1.0/container/")
_DECLARATION = re.compile(rb"""xmlns:([\w.-]{1,64})\s*=\s*["']([^"'<]*)""")
_VIDEO = rb"G?Camera:(?:MotionPhoto|MicroVideo)\w*"
_MOST_PREFIXES = 16


def of_the_picture_alone(xmp: bytes) -> bytes:
    """Say that the picture is upright, and announce no gain map or video. The rest stays as it was written."""
    prefixes = sorted({prefix for prefix, uri in _DECLARATION.findall(xmp) if uri.startswith(_OF_OTHER_PARTS)})
    prefix = b"(?:%s)" % b"|".join(map(re.escape, [b"hdrgm", *prefixes[:_MOST_PREFIXES]]))
    name = rb"(?:%s:[\w.-]+|%s)" % (prefix, _VIDEO)
    xmp = _without_elements(xmp, name)
    xmp = re.sub(rb"""\s(?:%s|xmlns:%s)\s*=\s*(?:"[^"<]*"|'[^'<]*')""" % (name, prefix), b"", xmp)
    return _ORIENTATION.sub(rb"\g<1>1", xmp)


def _without_elements(xmp: bytes, name: bytes) -> bytes:
    kept, start, depth = [], 0, 0
    for tag in re.finditer(rb"<(/?)%s(?:[\s/][^<>]*)?>" % name, xmp):
        if not depth:
            kept.append(xmp[start : tag.start()])
        depth = max(depth - 1, 0) if tag[1] else depth + (not tag[0].endswith(b"/>"))
        start = tag.end()
    return b"".join(kept) + xmp[start:]
