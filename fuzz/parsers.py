"""Coverage-guided fuzzing with atheris: `python -m fuzz.parsers {stream,btf,lp} [-max_total_time=600 ...]`.

Options go to libFuzzer, which saves a failing input in the working folder.
"""

import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from inspect import isclass, isfunction
from pathlib import Path

import atheris
import numpy as np

import codec
from codec_material.sources import open_capture
from codec_material.sources.lp import parse_lp
from fuzz import mutations, samples


def stream(data: bytes, scratch: Path) -> None:
    mutations.exercise(data, pixels=4096)
    if (repaired := mutations.repair(data)) != data:
        mutations.exercise(repaired, pixels=4096)


def btf(data: bytes, scratch: Path) -> None:
    path = scratch / "input.btf"
    path.unlink(missing_ok=True)  # some file systems flush a file that is written over
    path.write_bytes(data)
    with suppress(codec.CodecError):
        capture = open_capture(path, codec.Limits(pixels=1_000_000))
        for _ in capture.blocks(np.arange(min(capture.texels, 64))):
            pass


def lp(data: bytes, scratch: Path) -> None:
    with suppress(codec.CodecError):
        parse_lp(data)


# For each target: its seeds, and the modules whose coverage guides the search. Compiled kernels cannot be instrumented.
TARGETS: dict[Callable[[bytes, Path], None], tuple[Callable[[], list[bytes]], list[str]]] = {
    stream: (
        lambda: [*samples.streams("image"), *samples.streams("material")],
        [
            *(f"codec.{name}" for name in ("header", "frames", "lanes", "entropy", "stream", "decoding", "reception")),
            *(f"codec_material.{name}" for name in ("side", "rice", "knots", "model")),
            *(f"codec_image.exact.{name}" for name in ("side", "scale", "pins", "latents")),
            *("codec.pictures.metadata", "codec.pictures.presenting", "codec_image.wavelet.latents"),
        ],
    ),
    btf: (samples.btf_files, [f"codec_material.sources.{name}" for name in ("bonn", "bonn_colour", "capture")]),
    lp: (samples.lp_files, ["codec_material.sources.lp", "codec_material.directions"]),
}


def instrument(name: str) -> None:
    owned = [member for member in vars(import_module(name)).values() if getattr(member, "__module__", "") == name]
    for member in owned:
        for function in filter(isfunction, vars(member).values() if isclass(member) else [member]):
            atheris.instrument_func(function)


def main() -> None:
    target = next((target for target in TARGETS if [target.__name__] == sys.argv[1:2]), None)
    if target is None:
        raise SystemExit(__doc__)
    make_seeds, modules = TARGETS[target]
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        scratch, corpus = Path(folder), Path(folder, "corpus")
        corpus.mkdir()
        for index, seed in enumerate(make_seeds()):
            (corpus / str(index)).write_bytes(seed)
            target(seed, scratch)  # compiles any kernels before the clock starts
        for name in modules:
            instrument(name)
        options = ["-max_total_time=600", "-timeout=10", "-rss_limit_mb=2000", *sys.argv[2:]]
        atheris.Setup([sys.argv[0], str(corpus), *options], partial(target, scratch=scratch))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
