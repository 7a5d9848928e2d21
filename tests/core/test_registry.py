import shutil
import subprocess
import sys
from importlib import metadata

import numpy as np
import pytest

import codec
from codec import registry
from codec.support.entry_points import entry_points
from core.toys import Stripes

WORKING = "from core.toys import Stripes as Plugin"


def test_a_plugin_is_listed_at_once_and_imported_on_first_use(install, photo):
    install("lazy_plugin", "lazy", WORKING)
    assert {"image", "lazy"} <= set(codec.models()) and "lazy_plugin" not in sys.modules
    assert np.array_equal(codec.decode(codec.encode(photo[:4, :4], model="lazy")), photo[:4, :4])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import a_missing_library", "failed to import.*a_missing_library"),
        ("def", "failed to import.*SyntaxError"),
        ("raise SystemExit('no licence')", "failed to import.*no licence"),
        ("", "failed to import.*Plugin"),
        ("Plugin = print", "subclass of codec.model.Model"),
    ],
)
def test_a_broken_plugin_breaks_only_itself(install, stripes, photo, source, cause):
    install("broken_plugin", "broken", source)
    with pytest.raises(codec.CodecError, match=cause):
        codec.encode(photo, model="broken")
    assert "broken" in codec.models() and codec.inspect(codec.encode(photo[:4, :4], model="stripes")).k == 8


def test_two_claims_to_one_name_are_both_named(install, stripes, photo):
    install("first_plugin", "twin", WORKING)
    install("second_plugin", "twin", WORKING)
    with pytest.raises(codec.CodecError, match=r"second_plugin.* and first_plugin.* claim the model name 'twin'"):
        codec.encode(photo, model="twin")
    assert codec.models().count("twin") == 1 and codec.inspect(codec.encode(photo[:4, :4], model="stripes")).k == 8


def test_a_stranger_cannot_take_over_a_bundled_name(install, stream):
    install("usurper", "image", WORKING)
    with pytest.raises(codec.CodecError, match=r"usurper.*codec_image"):
        codec.decode(stream)
    assert "usurper" not in sys.modules


def test_a_stranger_cannot_become_the_default(install, photo):
    install("eager_plugin", "eager", WORKING, "[codec.default_models]\neager = eager_plugin:Plugin")
    assert registry.default_model() == codec.inspect(codec.encode(photo[:8, :8])).model == "image"


def test_suffixes_and_viewers_are_known_without_importing_their_plugin(install):
    groups = {"suffixes": ".wav = sound:Plugin", "commands": "play = sound:play", "viewers": "waves = sound:play"}
    install("sound", "waves", WORKING, "".join(f"[codec.{group}]\n{line}\n" for group, line in groups.items()))
    assert [registry.model_for_suffix(suffix) for suffix in (".WAV", ".lp", ".png")] == ["waves", "material", None]
    assert [registry.command_showing(model) for model in ("waves", "material", "image")] == ["play", "render", None]
    assert "sound" not in sys.modules


def test_entry_points_are_those_that_the_standard_library_finds(install, tmp_path, monkeypatch):
    more = "# a note\nspaced.name=odd.inner : Outer.Plugin [extra]\n\n[other]\nx = y:z\n"
    install("odd", "odd", WORKING, more)
    install("zipped", "zipped", WORKING)
    sys.path.remove(str(tmp_path / "zipped"))
    for place in (shutil.make_archive(tmp_path / "zipped", "zip", tmp_path / "zipped"), tmp_path / "absent", __file__):
        monkeypatch.syspath_prepend(place)
    expected = {(entry.name, f"{entry.module}:{entry.attr}") for entry in metadata.entry_points(group="codec.models")}
    assert {(entry.name, entry.target) for entry in entry_points("codec.models")} == expected
    assert {"spaced.name", "zipped", "image"} <= set(codec.models())


def test_a_class_works_before_it_is_installed_and_its_streams_open_after(install, photo):
    pixels = photo[:6, :6]
    stream, decoder = codec.encode(pixels, model=Stripes, psnr=99), codec.Decoder(model=Stripes)
    decoder.feed(stream)
    assert np.array_equal(codec.decode(stream, model=Stripes), pixels) and np.array_equal(decoder.picture(), pixels)
    with pytest.raises(codec.CodecError, match="'stripes' is not installed"):
        codec.decode(stream)
    install("stripes_plugin", "stripes", WORKING)
    assert np.array_equal(codec.decode(stream), pixels)


def test_an_installed_class_writes_its_installed_name(photo, stream):
    assert codec.encode(photo, model=registry.model_class("image")) == stream


def test_a_class_does_not_write_in_the_name_of_another_model(photo, stream):
    class ImageModel(Stripes): ...

    own = codec.encode(photo[:4, :4], model=ImageModel)
    assert codec.inspect(own).model != "image" and np.array_equal(codec.decode(own, model=ImageModel), photo[:4, :4])
    for other in (Stripes, "material"):
        with pytest.raises(codec.CodecError, match="written by the model 'image', not"):
            codec.decode(stream, model=other)


@pytest.mark.parametrize(
    ("model", "cause"),
    [(Stripes(), "nor such a class"), (int, "nor such"), (Stripes.__base__, "define analyse, blank")],
)
def test_what_is_no_model(photo, model, cause):
    with pytest.raises(codec.CodecError, match=cause):
        codec.encode(photo, model=model)


def test_decoding_imports_nothing_that_it_does_not_need(stream):
    script = "import sys, codec; codec.decode(sys.stdin.buffer); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], input=stream).decode().split()
    unwanted = {"torch", "tifffile", "imagecodecs", "fsspec", "rich", "matplotlib", "codec.encoding", "codec_material"}
    assert "codec.decoding" in loaded and not unwanted & set(loaded)
