"""Time and memory of materials: `python -m benchmarks.materials.scale RTI_FOLDER PART ...`.

`fit`, `render` and `rank` are wall times on that capture, which needs 200,000 texels. `btf` and `rti` generate large
sources and report the encoder's time and its peak memory, which does not depend on the effort.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

import codec
from benchmarks.materials.baselines import pca
from benchmarks.materials.quality import RESULTS, save
from benchmarks.timing import seconds
from codec_material.directions import spiral
from codec_material.fitting.autoencoder import Autoencoder
from codec_material.fitting.recipes import BTF
from codec_material.fitting.samples import gather
from codec_material.sources import open_capture
from codec_material.sources.capture import as_floats
from tests.materials.bonn_files import UBO2014, fmf

LIGHT = (0.3, 0.2, 0.93)

# Linux's ru_maxrss starts at the parent's peak, so the child reports its own high-water mark.
_MEASURED_ENCODE = """
import json, sys, time, codec
from pathlib import Path
start = time.perf_counter()
size = len(codec.encode(sys.argv[1], model="material", k=9, effort=0.03))
peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
print(json.dumps({"peak GB": peak / 1e9, "seconds at effort 0.03": time.perf_counter() - start, "bytes": size}))
"""


def fit(folder: Path) -> dict[str, float]:
    """The whole command, start-up included."""
    with tempfile.TemporaryDirectory() as scratch:
        encode = [sys.executable, "-m", "codec", "encode", str(folder)]
        command = [*encode, "--model", "material", "-k", "9", "-o", f"{scratch}/fit.shc"]
        return {"seconds": seconds(lambda: subprocess.run(command, check=True), runs=1)}


def render(folder: Path) -> dict[str, float]:
    """400x400 texels. The peer is PCA with 9 components: one matrix product and a clip."""
    capture = open_capture(folder)
    images = np.stack([picture[:400, :400] for picture in capture.pictures()])
    peer = pca(as_floats(images.reshape(len(images), -1, 3).swapaxes(0, 1))).first(9)
    peer = replace(peer, planes=peer.planes.copy(), basis=peer.basis[:, :3].copy(), mean=peer.mean[:3])
    results = {"PCA ms": 1000 * seconds(lambda: peer.predict().clip(0, 1), runs=20)}
    for kind, views in ("RTI", None), ("BTF", capture.lights[::-1]):
        stream = codec.encode(
            {"images": images, "lights": capture.lights, "views": views}, 9, model="material", effort=0.003
        )
        results |= _render_times(kind, stream)
    return results


def _render_times(kind: str, stream: bytes) -> dict[str, float]:
    material, points = codec.decode(stream), np.random.default_rng(0).random((100_000, 2))
    lights, start = spiral(len(points)), time.perf_counter()
    material.render(LIGHT)
    return {
        f"{kind} first ms": 1000 * (time.perf_counter() - start),
        f"{kind} ms": 1000 * seconds(lambda: material.render(LIGHT), runs=20),
        f"{kind} 100,000 samples ms": 1000 * seconds(lambda: material.sample(points, lights), runs=1),
    }


def rank(folder: Path) -> dict[str, float]:
    """32 channels of the larger decoder, that of BTFs, on 200,000 texels."""
    capture = open_capture(folder)
    samples = gather(capture, None, False, np.random.default_rng(0), lambda share: None)
    recipe = replace(BTF, architecture=replace(BTF.architecture, channels=32), texel_steps=300)
    network = Autoencoder(samples, capture.lights, recipe, seed=0, progress=lambda share: None)
    network.learn(range(recipe.texel_steps))
    latents, positions, scores = network.examples(200_000)
    start = time.perf_counter()
    ranking = codec.rank(network.decoder, latents, scores, inputs=(positions,))
    return {"seconds": time.perf_counter() - start, "samples": ranking.samples, "error": ranking.relative_error}


def btf(folder: Path) -> dict[str, float]:
    """UBO2014's size: 400x400 texels, 151x151 directions and 100 components."""
    rng, strengths = np.random.default_rng(0), 1 / np.arange(1, 101)
    rows, columns = rng.random((3 * 151 * 151, 100), np.float32), rng.random((400 * 400, 100), np.float32) * strengths
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, "large.btf")).write_bytes(fmf((UBO2014, UBO2014, 400, 400), rows, columns))
        return _measured_encode(path)


def rti(folder: Path) -> dict[str, float]:
    """50 JPEG photographs of 4000x3000: the capture's own, tiled."""
    capture = open_capture(folder)
    pictures, lines = list(capture.pictures()), ["50"]
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(50):
            index = number % len(pictures)
            padding = [(0, 3000 - capture.height), (0, 4000 - capture.width), (0, 0)]
            Image.fromarray(np.pad(pictures[index], padding, "wrap")).save(Path(scratch, f"{number}.jpg"), quality=90)
            lines.append(" ".join([f"{number}.jpg", *map(str, capture.lights[index])]))
        Path(scratch, "lights.lp").write_text("\n".join(lines))
        return _measured_encode(Path(scratch))


def _measured_encode(source: Path) -> dict[str, float]:
    return json.loads(subprocess.check_output([sys.executable, "-c", _MEASURED_ENCODE, str(source)]))


def main() -> None:
    parts = {part.__name__: part for part in (fit, render, rank, btf, rti)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="+", choices=parts)
    arguments = parser.parse_args()
    for name in arguments.parts:
        results = {name: parts[name](arguments.folder)}
        print(results, flush=True)
        save(RESULTS.with_name("scale.json"), results)


if __name__ == "__main__":
    main()
