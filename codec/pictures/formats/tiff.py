"""TIFF and its kin, on tifffile: which page is the picture, and what its tags say of its samples."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import takewhile
from typing import IO, Any, Literal

import numpy as np
from PIL import ExifTags, Image

from codec.errors import CodecError
from codec.pictures.formats.tiff_samples import CMYK, GREYS, RAW, RGB, YCBCR, Layout, interpret
from codec.pictures.meaning import Found, Samples, Wanted, locate, warn_dropped
from codec.pictures.refusals import CAMERA_RAW
from codec.pictures.tags import read_tags

_Tag = ExifTags.Base
_REDUCED, _MASK = 0b001, 0b100  # bits of a page's NewSubfileType
_IMAGE_DEPTH = 32997
_OLD_JPEG, _JPEG = 6, 7
_SIGNED, _COMPLEX = 2, (5, 6)
_CANON_RAW = b"CR\x02"  # after the 8 bytes of the header


def accepts(opening: bytes) -> bool:
    return opening.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))


@contextmanager
def find(file: IO[bytes], wanted: Wanted) -> Iterator[Found]:
    import tifffile

    is_canon_raw = file.read(16).startswith(_CANON_RAW, 8)
    file.seek(0)
    # tifffile is given no name, so that it neither follows a suffix nor opens other files.
    with tifffile.TiffFile(file, name="picture.tif") as tiff:
        pages = list(_pages(tiff))
        if not pages:
            raise ValueError("it is truncated or has no pages")
        if is_canon_raw or any(page.is_dng or page.photometric in RAW for page in pages):
            raise CodecError(CAMERA_RAW)
        whole = [page for page in pages if not page.subfiletype & (_REDUCED | _MASK)] or [max(pages, key=_area)]
        page, depth, band = _choose(tiff, whole, wanted)

        def read() -> Samples:
            _check_kind(page)
            layout = _layout(page)
            values = _values(tiff, page, depth, file, wanted)
            if band is not None:
                values, layout = values[..., band : band + 1], layout._replace(extras=())
            samples = interpret(values, layout, **_tags(tiff, page, file, wanted))
            masks = [each for each in pages if each.subfiletype == _MASK and each.shape == values.shape[:2]]
            return _masked(samples, masks[0].asarray()) if masks and len(whole) == 1 else samples

        yield Found(page.imagewidth, page.imagelength, read)


def _pages(tiff: Any) -> Iterator[Any]:
    """Each page and its SubIFDs, less those that are smaller copies of it."""
    seen: set[int] = set()

    def chain(pages: Any) -> Iterator[Any]:
        for page in takewhile(lambda page: page.offset not in seen, pages or ()):  # it may lead back into itself
            seen.add(page.offset)
            yield page.aspage()

    for page in chain(tiff.pages):
        yield page
        for child in chain(page.pages):
            if page.subfiletype & _REDUCED or child.subfiletype & _MASK or _area(child) >= _area(page):
                yield child


def _area(page: Any) -> int:
    return page.imagewidth * page.imagelength


def _choose(tiff: Any, pages: list[Any], wanted: Wanted) -> tuple[Any, int, int | None]:
    """A page, a slice of it, and a band if its bands are separate grey pictures. Frames count through all three."""
    shapes = [
        (_slices(tiff, page) if len(pages) == 1 else page.imagedepth, _layout(page).grey_bands(page.samplesperpixel))
        for page in pages
    ]
    if len(pages) > 1:
        names = "TIFF multi-page file", "frames"
    else:
        names = "TIFF file", "bands" if shapes[0][0] == 1 else "slices"
    index = wanted.choose(sum(map(math.prod, shapes)), *names)
    number, index = locate(index, map(math.prod, shapes))
    bands = shapes[number][1]
    return pages[number], index // bands, index % bands if bands > 1 else None


def _slices(tiff: Any, page: Any) -> int:
    """ImageJ and MetaMorph may store a whole stack behind one page."""
    # A slice that was saved by itself may still have its stack's description, so there must be room for a second.
    if page is tiff.pages.first and page.is_final and page.dataoffsets[0] + 2 * page.nbytes <= tiff.filehandle.size:
        if count := _imagej_count(page.description):
            return count
        if (page.is_stk or page.is_shaped) and tiff.series[0].is_truncated:
            return tiff.series[0].size // page.size
    return page.imagedepth


def _imagej_count(description: str) -> int:
    stated = re.search(r"(?m)^images=(\d+)", description)
    return int(stated[1]) if stated and description.startswith("ImageJ=") else 0


def _layout(page: Any) -> Layout:
    photometric, bits = int(page.photometric), page.bitspersample
    if _Tag.PhotometricInterpretation not in page.tags:  # as libtiff guesses it
        photometric = RGB if page.samplesperpixel >= 3 else GREYS[bits != 1]
    if photometric == YCBCR:  # every decoder gives RGB for it
        photometric = RGB if page.samplesperpixel >= 3 else GREYS[1]
    return Layout(photometric, bits, tuple(page.extrasamples), page.colormap)


def _check_kind(page: Any) -> None:
    if page.photometric == CMYK and page.tags.valueof(_Tag.InkSet, 1) != 1:
        raise CodecError("this TIFF file has inks other than CMYK; convert it to RGB or CMYK first")
    if not isinstance(page.bitspersample, int) or page.dtype is None or page.sampleformat in _COMPLEX:
        kind = "complex" if page.sampleformat in _COMPLEX else f"{page.bitspersample}-bit"
        raise CodecError(f"this TIFF file has {kind} samples of a type that is not read")


def _values(tiff: Any, page: Any, depth: int, file: IO[bytes], wanted: Wanted) -> np.ndarray:
    """Height, width and samples, of one slice."""
    import tifffile

    decoded = max(_area(page) * page.imagedepth, page.tilewidth * page.tilelength * page.tiledepth)
    wanted.limits.check("pixels", decoded * math.ceil(page.samplesperpixel / 4))
    size = tiff.filehandle.size
    if page.compression != 1 and any(map(lambda at, count: at + count > size, page.dataoffsets, page.databytecounts)):
        raise ValueError("it is truncated")
    is_ycbcr = page.samplesperpixel >= 3 and (page.photometric == YCBCR or page.compression == _OLD_JPEG)
    if is_ycbcr and (page.compression, page.planarconfig, page.samplesperpixel) != (_JPEG, 1, 3):
        if page.bitspersample != 8 or page.samplesperpixel > 3:
            raise CodecError("this TIFF file has YCbCr with more than 8 bits or with extra bands; convert it to RGB")
        return _through_libtiff(tiff, page, file, as_rgb=True)[..., :3]
    if depth >= page.imagedepth:
        tiff.filehandle.seek(page.dataoffsets[0] + depth * page.nbytes)
        stored, depth = tiff.filehandle.read_array(tiff.byteorder + page.dtype.char, page.size), 0
    elif page.compression in tifffile.TIFF.DECOMPRESSORS:
        stored = page.asarray(maxworkers=1)
    else:
        stored = _through_libtiff(tiff, page, file, as_rgb=False)
    planes = stored.reshape(page.shaped)[:, depth]
    return np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)


def _through_libtiff(tiff: Any, page: Any, file: IO[bytes], as_rgb: bool) -> np.ndarray:
    """libtiff knows subsampled YCbCr and the oldest compressions. It gets a copy whose first page is ours, unturned."""
    import imagecodecs

    file.seek(0)
    order: Literal["little", "big"] = "little" if tiff.byteorder == "<" else "big"
    data, width = bytearray(file.read()), tiff.tiff.offsetsize
    data[width : 2 * width] = page.offset.to_bytes(width, order)
    if turn := page.tags.get(_Tag.Orientation):
        data[turn.valueoffset : turn.valueoffset + turn.valuebytecount] = (1).to_bytes(turn.valuebytecount, order)
    return imagecodecs.tiff_decode(data, asrgb=as_rgb)


def _tags(tiff: Any, page: Any, file: IO[bytes], wanted: Wanted) -> dict[str, Any]:
    """A SubIFD takes its orientation, its EXIF and its profile from the first page, unless it has its own."""
    exif, first = _exif(tiff, tiff.pages.first, file), tiff.pages.first
    described = [page, first] if page.is_subifd or first.subfiletype & _REDUCED else [page]
    if page is not first:
        own = _exif(tiff, page, file)
        if len(described) == 1 or ExifTags.IFD.Exif in own:
            exif = own
        else:  # a thumbnail's resolution is not the picture's
            for tag in (_Tag.XResolution, _Tag.YResolution, _Tag.ResolutionUnit):
                exif.pop(tag, None)
            exif.update({tag: own[tag] for tag in own})
    info = {}
    for key, tag in (("icc_profile", _Tag.InterColorProfile), ("xmp", _Tag.XMLPacket)):
        info[key] = next((each.tags[tag].value for each in described if tag in each.tags), b"")
    return read_tags(info, exif, wanted.keep_metadata)


def _exif(tiff: Any, page: Any, file: IO[bytes]) -> Image.Exif:
    exif = Image.Exif()
    exif.bigtiff, exif.endian = tiff.is_bigtiff, tiff.byteorder
    with suppress(Exception):  # viewers show a picture whose EXIF is broken
        exif.load_from_fp(file, page.offset)
    return exif


def _masked(samples: Samples, mask: np.ndarray) -> Samples:
    """A mask page, as GDAL writes it, is the picture's alpha."""
    if samples.metadata.mode not in ("", "1") or samples.values.shape[2] not in (1, 3):
        warn_dropped("transparency mask")
        return samples
    values = samples.full_range()
    alpha = mask.astype(bool) * values.dtype.type(np.iinfo(values.dtype).max)
    return replace(samples, values=np.dstack([values, alpha])).described(mode="", bits=b"")


def whole_pages_of(image: Any) -> list[int]:
    """The pages of a PIL image that are no thumbnails, pyramid levels or masks."""
    try:
        return [page for page in range(image.n_frames) if image.seek(page) or not _is_preview(image)]
    finally:
        image.seek(0)


def _is_preview(image: Any) -> bool:
    return bool(image.tag_v2.get(_Tag.NewSubfileType, 0) & (_REDUCED | _MASK))


def interpret_held(samples: Samples, image: Any) -> Samples:
    """Put right what Pillow holds of a TIFF file, or refuse it where Pillow has left a part behind."""
    tags, values = image.tag_v2, samples.values
    slices = max(tags.get(_IMAGE_DEPTH, 1), _imagej_count(str(tags.get(_Tag.ImageDescription))))
    lost = {
        "only the preview": _is_preview(image) and _Tag.SubIFDs in tags,
        "only some bands": tags.get(_Tag.SamplesPerPixel, 1) > len(image.getbands()),
        "only one slice": slices > image.n_frames,
    }
    for part, is_lost in lost.items():
        if is_lost:
            raise CodecError(f"Pillow has read {part} of this TIFF file; pass the file itself")
    if image.mode not in ("L", "I", "F") and not image.mode.startswith("I;16"):
        return samples
    bits, is_signed = tags.get(_Tag.BitsPerSample, (1,))[0], tags.get(_Tag.SampleFormat, (1,))[0] == _SIGNED
    if image.mode == "L":  # Pillow has seen to its polarity
        return Samples(values.view(np.int8), replace(samples.metadata, mode="I")) if is_signed else samples
    if image.mode == "I":
        values = values.astype(f"{'i' if is_signed else 'u'}{bits // 8}")
    put_right = interpret(values, Layout(tags.get(_Tag.PhotometricInterpretation, GREYS[1]), bits))
    return replace(samples, values=put_right.values).described(bits=put_right.metadata.bits)
