import ast
import sys

import numpy as np
import pytest

import codec
from codec import registry
from pipeline.helpers import ROOT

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


def test_the_core_imports_no_plugin():
    nodes = [node for path in (ROOT / "codec").rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert "entrypoints" in imported and not [name for name in imported if name.startswith(("codec_", "plugins"))]
