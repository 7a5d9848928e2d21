"""No part of a file vanishes in silence, and a valid file that cannot be taken is refused by name."""

import io
import struct
import sys
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

import codec
from codec import CodecError, CodecWarning, LimitError, Limits
from codec.pictures.folders import picture_suffixes
from codec.pictures.reading import read_picture
from codec.pictures.samples import read_samples
from codec_image.wavelet.model import ImageModel
from pictures import files
from pictures.files import P3, noise, stored, tiff, tiff_pages
from pipeline.helpers import saved

RGB, GREYS = noise("u1", 3, shape=(32, 48)), np.moveaxis(noise("u2", 5), -1, 0)
THUMBNAIL = RGB[::4, ::4], {"subfiletype": 1}


def opened(data):
    return Image.open(io.BytesIO(data))


def heic(*images, **options):
    file, pictures = io.BytesIO(), pillow_heif.HeifFile()
    for image in images:
        pictures.add_from_pillow(Image.fromarray(image))
    pictures.save(file, quality=-1, chroma=444, matrix_coefficients=0, **options)
    return file.getvalue()


def dds(at, patch, **options):
    data = saved(noise("u1", 3, shape=(4, 4)), "DDS", **options)
    return data[:at] + patch + data[at + len(patch) :]


@pytest.mark.parametrize(
    "pages",
    [
        [THUMBNAIL, (RGB, {})],
        [(RGB, {}), THUMBNAIL],
        [(THUMBNAIL[0], {"subfiletype": 1, "subifds": 2}), (RGB[::2, ::2], {"subfiletype": 1}), (RGB, {})],
        [(RGB, {"subifds": 1}), (RGB[::2, ::2], {})],
        [THUMBNAIL, (RGB, {"subfiletype": 1})],
    ],
    ids=["thumbnail first", "thumbnail last", "in a SubIFD", "pyramid", "all reduced"],
)
def test_a_tiff_gives_its_picture_and_not_a_preview(pages):
    assert np.array_equal(stored(tiff_pages(*pages))[0], RGB)


def test_a_pil_image_gives_the_picture_behind_its_thumbnail():
    assert np.array_equal(stored(opened(tiff_pages(THUMBNAIL, (RGB, {}))))[0], RGB)


def test_a_subifd_takes_the_first_pages_orientation_and_profile_but_its_own_resolution():
    first = {"subfiletype": 1, "subifds": 1, "iccprofile": P3, "extratags": [(274, "H", 1, 6, True)]}
    image = files.through(
        tiff_pages((THUMBNAIL[0], first | {"resolution": (72, 72)}), (RGB, {"resolution": (300, 150)}))
    )
    assert np.array_equal(image, np.rot90(RGB, -1))
    assert image.info == {"icc_profile": P3, "dpi": (150, 300)}


@pytest.mark.parametrize(
    ("data", "parts"),
    [
        (tiff(GREYS, photometric="minisblack", planarconfig="separate"), "5 bands"),
        (tiff(np.moveaxis(GREYS, 0, -1), photometric="minisblack", planarconfig="contig"), "5 bands"),
        (tiff(GREYS[:2], photometric="minisblack", planarconfig="separate"), "2 bands"),
        (tiff(GREYS, photometric="minisblack", volumetric=True, tile=(16, 16)), "5 slices"),
        (tiff(GREYS, photometric="minisblack", truncate=True), "5 slices"),
        (tiff(GREYS, imagej=True, truncate=True, byteorder=">"), "5 slices"),
        (tiff(GREYS, imagej=True), "5 frames"),
        (tiff(GREYS, ome=True, photometric="minisblack"), "5 frames"),
        (tiff_pages((GREYS[0], {"subifds": 1}), (GREYS[1], {})), "2 frames"),
        (files.fits((GREYS ^ 0x8000).view("i2"), BZERO=32768), "5 frames"),
    ],
    ids=["planes", "bands", "two", "volume", "one page", "big ImageJ", "ImageJ", "OME", "SubIFD", "FITS"],
)
def test_bands_and_slices_need_a_choice(data, parts):
    with pytest.raises(CodecError, match=f"has {parts}; choose one with frame=N"):
        read_picture(data)
    count = int(parts[0])
    assert np.array_equal([stored(data, frame=frame)[0] for frame in range(count)], GREYS[:count])
    with pytest.raises(CodecError, match="no frame"):
        read_picture(data, frame=count)


def test_a_page_that_leads_back_to_itself_is_read_once():
    data = bytearray(tiff_pages((RGB, {})))
    end = 10 + 12 * data[8]
    data[end : end + 4] = data[4:8]
    assert np.array_equal(stored(data)[0], RGB)


def test_a_slice_with_its_stacks_description_is_one_picture():
    data = tiff(RGB, description="ImageJ=1.54f\nimages=5\nslices=5\n", metadata=None)
    assert np.array_equal(stored(data)[0], RGB)


def test_a_mask_page_is_alpha():
    mask = RGB[..., 0] > 100
    data = tiff_pages((RGB, {}), (mask, {"subfiletype": 4, "photometric": "mask"}))
    assert np.array_equal(read_samples(data).values, np.dstack([RGB, 255 * mask]))


RAW = {"photometric": "cfa", "extratags": [(33421, "H", 2, (2, 2), True)]}
NEAR_INFRARED = tiff(noise("u1", 4), photometric="rgb", extrasamples=[0])
REFUSED = {
    "NEF": (tiff_pages((THUMBNAIL[0], {"subfiletype": 1, "subifds": 1}), (GREYS[0], RAW)), "camera's raw"),
    "DNG": (tiff(RGB, extratags=[(50706, "B", 4, (1, 4, 0, 0), True)]), "camera's raw"),
    "ORF": (b"IIRO\x08\0\0\0" + bytes(20), "camera's raw"),
    "near infrared": (NEAR_INFRARED, "4 bands"),
    "five bands": (tiff(noise("u2", 5), photometric="rgb", extrasamples=[2, 0]), "5 bands"),
    "CMYK and alpha": (tiff(noise("u1", 5), photometric="separated", extrasamples=[2]), "5 bands"),
    "other inks": (tiff(noise("u1", 4), photometric="separated", extratags=[(332, "H", 1, 2, True)]), "inks"),
    "complex": (tiff(np.ones((4, 4), np.complex64)), "complex"),
    "floats with no black": (tiff(noise("f4") * 9, photometric="miniswhite"), "min-is-white"),
    "LogL": (files.with_tag(tiff(GREYS[0]), 262, 32844), "LogL"),
    "XYZE": (files.radiance(noise("f4", 3)).replace(b"rle_rgbe", b"rle_xyze"), "XYZE"),
    "colour PFM": (b"PF\n1 1\n-1\n" + bytes(12), "float colour"),
    "scaled PFM": (b"Pf\n1 1\n-0.5\n" + bytes(4), "scale 0.5"),
    "several PGM": (files.netpbm(noise("u1"), 255) * 2, "several pictures"),
    "packed FITS": (files.fits(noise("u1")[..., 0], ZIMAGE="T"), "funpack"),
    "SGI": (saved(RGB, "SGI", bpc=2), "16-bit SGI"),
    "SPIDER": (saved(noise("f4")[..., 0], "SPIDER"), "SPIDER"),
    "BC6H": (dds(128, b"\x5f", pixel_format="BC5"), "DDS samples of more than 8 bits"),
    "10-bit DDS": (dds(88, struct.pack("<4I", 32, 0x3FF, 0xFFC00, 0x3FF00000)), "DDS samples of more than 8 bits"),
    "cube map": (dds(112, b"\0\xfe"), "cube map"),
    "deep PSD": (files.psd(noise("u2", 3), 3, 16), "PSD file of 16"),
    "PSD channels": (files.psd(noise("u1", 2), 1), "2 channels"),
    "12-bit JPEG": (imagecodecs.jpeg8_encode(GREYS[0] >> 4, bitspersample=12), "12-bit"),
    "JPEG XL": (imagecodecs.jpegxl_encode(RGB), "JPEG XL"),
    "five JP2 bands": (imagecodecs.jpeg2k_encode(noise("u1", 5)), "more than 4 bands"),
    "five J2K bands": (imagecodecs.jpeg2k_encode(noise("u1", 5), codecformat="j2k"), "more than 4 bands"),
    "four JP2 bands": (saved(noise("u1", 4), "JPEG2000").replace(b"\0\3\0\1\0\0", b"\0\3" + b"\xff" * 4), "4 bands"),
    "ROMM JP2": (files.with_jp2_colour(saved(RGB, "JPEG2000"), b"\1\0\0\0\0\0\x15"), "colour space 21"),
    "PIL bands": (opened(NEAR_INFRARED), "only some bands"),
    "PIL slices": (opened(tiff(GREYS, imagej=True, truncate=True)), "only one slice"),
    "PIL preview": (
        opened(tiff_pages((THUMBNAIL[0], {"subfiletype": 1, "subifds": 1}), (RGB, {}))),
        "only the preview",
    ),
    "PIL FITS": (opened(files.fits(noise("i2")[..., 0])), "FITS"),
    "PIL signed": (opened(imagecodecs.jpeg2k_encode(noise("i2"))), "signed"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_valid_file_that_cannot_be_taken_is_refused_by_name(name):
    source, cause = REFUSED[name]
    with pytest.raises(CodecError, match=cause) as refusal:
        codec.encode(source)
    assert "damaged" not in str(refusal.value) and "\n" not in str(refusal.value)


ONLY_EXACT = {
    "float RGB": (tiff(noise("f4", 3), photometric="rgb"), r"float RGB \(float32\)"),
    "half RGBA": (tiff(noise("f2", 4), photometric="rgb", extrasamples=[1]), r"float RGBA \(float16\)"),
    "signed RGB": (tiff(noise("i2", 3), photometric="rgb"), r"integer RGB \(int16\)"),
    "huge integers": (tiff(noise("i8")), "2\\^53"),
    "Radiance": (files.radiance(noise("f4", 3)), "float RGB"),
    "blank FITS": (files.fits(noise("i2")[..., 0], BLANK=-32768), "NaN"),
}


@pytest.mark.parametrize("name", ONLY_EXACT)
def test_what_lossy_weights_refuse_by_name_comes_back_whole_by_default(name):
    source, cause = ONLY_EXACT[name]
    with pytest.raises(CodecError, match=cause):
        codec.encode(source, weights=ImageModel.bundled_weights[-1])
    samples = read_samples(source).upright().values
    decoded = codec.decode(codec.encode(source), output="numpy")
    assert decoded.dtype == samples.dtype and decoded.tobytes() == samples.tobytes()


SOUND = [
    tiff(RGB),
    tiff(GREYS[0], compression="lzw"),
    files.netpbm(noise("u2", 3), 65535),
    files.netpbm(noise("u2", 3), 65535, text=True),
    files.fits(np.zeros((60, 72), "i2")),
    files.radiance(noise("f4", 3)),
    files.png(noise("u2", 3), cICP=files.PQ),
    saved(RGB, "JPEG2000"),
    saved(RGB, "AVIF", speed=10),
]


@pytest.mark.parametrize("index", range(len(SOUND)))
def test_a_cut_file_is_refused(index):
    for size in (10, len(SOUND[index]) - 100):
        with pytest.raises(CodecError):
            read_samples(SOUND[index][:size])


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(SOUND), st.lists(st.tuples(st.integers(0, 300), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_changed_header_gives_a_picture_or_one_line(data, changes):
    data = bytearray(data)
    for at, value in changes:
        data[at] = value
    try:
        assert read_picture(data, keep_metadata=True, limits=Limits(pixels=1 << 16)).pixels.size
    except CodecError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF", "BMP"])
def test_pillows_own_limit_holds_for_every_reader(format, monkeypatch):
    data = saved(RGB, format)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(LimitError, match="MAX_IMAGE_PIXELS"):
        read_picture(data)


def test_limits_count_all_that_a_tiff_must_decode():
    volume = tiff(GREYS, photometric="minisblack", volumetric=True)
    with pytest.raises(LimitError, match="pixels"):
        read_picture(volume, frame=0, limits=Limits(pixels=2 * GREYS[0].size))


@pytest.mark.parametrize("turn", range(1, 9))
def test_avif_is_cropped_and_then_turned(turn, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = turn
    whole = saved(RGB, "AVIF", icc_profile=bytes(28), exif=exif, speed=10)
    (path := tmp_path / "a.avif").write_bytes(files.with_crop(whole, 20, 12, right=-6, down=4))
    expected = ImageOps.exif_transpose(opened(whole).crop((8, 14, 28, 26)))
    loaded = Image.open(path)
    loaded.load()
    for source in (path, Image.open(path), loaded):
        assert np.array_equal(stored(source)[0], expected)


@pytest.mark.parametrize("turn", [1, 2, 6])
def test_heic_is_turned_once(turn):
    exif, odd = Image.Exif(), noise("u1", 3, shape=(33, 47))  # it is padded for coding, and cropped by a box
    exif.update({ExifTags.Base.Orientation: turn, ExifTags.Base.Make: "Acme"})
    image = files.through(heic(odd, exif=exif.tobytes()), keep_metadata=True)
    assert np.array_equal(image, {1: odd, 2: odd[:, ::-1], 6: np.rot90(odd, -1)}[turn])
    assert image.getexif().get(ExifTags.Base.Orientation, 1) == 1 and image.getexif()[ExifTags.Base.Make] == "Acme"


def test_heic_with_several_pictures_or_without_its_extra(monkeypatch):
    data = heic(RGB, RGB[::-1])
    with pytest.raises(CodecError, match="2 frames"):
        read_picture(data)
    assert np.array_equal(stored(data, frame=1)[0], pillow_heif.open_heif(data)[1])
    assert picture_suffixes({".heic", ".txt"}) == {".heic"}
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(CodecError, match=r"shapley-codec\[heif\]"):
        read_picture(data)


ULTRA_HDR = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/"
 xmlns:Container="http://ns.google.com/photos/1.0/container/" xmlns:Item="http://ns.google.com/photos/1.0/container/item/"
 hdrgm:Version="1.0" dc:title="Harbour"><Container:Directory><rdf:Seq>
<rdf:li rdf:parseType="Resource"><Container:Item Item:Semantic="Primary" Item:Mime="image/jpeg"/></rdf:li>
<rdf:li rdf:parseType="Resource"><Container:Item Item:Semantic="GainMap" Item:Length="9"/></rdf:li>
</rdf:Seq></Container:Directory><hdrgm:Gamma>1</hdrgm:Gamma><dc:source>Quay</dc:source>
</rdf:Description></rdf:RDF></x:xmpmeta>"""


def with_second_picture(second_xmp=b"", **options):
    second = Image.fromarray(RGB[::4, ::4, 0])
    second.encoderinfo = {"xmp": second_xmp}
    return saved(RGB, "MPO", save_all=True, append_images=[second], **options)


def test_a_gain_map_is_dropped_with_a_warning_and_no_longer_announced():
    with pytest.warns(CodecWarning, match="gain map"):
        xmp = stored(with_second_picture(xmp=ULTRA_HDR), keep_metadata=True)[1].xmp
    assert not any(word in xmp for word in (b"hdrgm", b"GainMap", b"gain-map", b"Container"))
    description = ElementTree.fromstring(xmp)[0][0]
    assert list(description.attrib.values()) == ["Harbour"] and [child.text for child in description] == ["Quay"]


@pytest.mark.parametrize(
    ("data", "part"),
    [
        (with_second_picture(b'<a xmlns:HDRGainMap="http://ns.apple.com/HDRGainMap/1.0/"/>'), "gain map"),
        (saved(RGB, "JPEG", extra=b"\xff\xe2\0\x22urn:iso:std:iso:ts:21496:-1" + bytes(5)), "gain map"),
        (imagecodecs.ultrahdr_encode(noise("f2", 4, shape=(32, 32))), "gain map"),
        (saved(RGB, "AVIF", xmp=b"<x/>", speed=10).replace(b"mimeXMP", b"tmapXMP"), "gain map"),
        (saved(RGB, "JPEG", xmp=b'<a GCamera:MotionPhoto="1"/>'), "video"),
    ],
    ids=["Apple", "ISO", "libultrahdr", "AVIF", "motion photo"],
)
def test_other_parts_beside_the_picture_are_named(data, part):
    with pytest.warns(CodecWarning, match=part):
        assert b"Motion" not in stored(data, keep_metadata=True)[1].xmp


@pytest.mark.filterwarnings("error")
def test_a_preview_is_dropped_without_a_word():
    assert stored(with_second_picture())[0].shape == RGB.shape
