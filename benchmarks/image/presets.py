"""Each bundled weights file on one thread, beside AVIF 4:4:4: `python -m benchmarks.image.presets FOLDER`.

Times are CPU time at k=22, divided by AVIF's at quality 70 on one thread, and the tables give medians. Sizes are
BD-rates on PSNR, against AVIF and against the oldest weights. Large pictures are mosaics of the folder's.
"""

import os
from functools import partial
from pathlib import Path

import numpy as np
from PIL import AvifImagePlugin

import codec
from benchmarks.image.curves import PSNR_RANGE, RATES, peer_points, points, slices
from benchmarks.image.peers import ANCHOR, PEERS
from benchmarks.image.pictures import mosaic
from benchmarks.image.speed import LARGE_SIZES, K
from benchmarks.image.study import Study, argument_parser
from benchmarks.timing import cpu_seconds, medians
from codec.registry import model_class


def ratios(pixels: np.ndarray, files: list[Path]) -> dict[str, dict[str, float]]:
    avif = PEERS[ANCHOR]
    encode = cpu_seconds(partial(avif.encode, pixels, avif.typical), runs=1)
    decode = cpu_seconds(partial(avif.decode, avif.file(pixels, avif.typical)), runs=3)
    rows = {ANCHOR: {"encode ms": 1000 * encode, "decode ms": 1000 * decode}}

    def times(path: Path, **options: object) -> dict[str, float]:
        stream = codec.encode(pixels, weights=path, **options)
        return {
            "encode": cpu_seconds(partial(codec.encode, pixels, weights=path, **options)),
            "decode": cpu_seconds(partial(codec.decode, stream, weights=path, output="numpy"), runs=3),
        }

    for path in files:
        ours = times(path, k=K)
        rows[path.stem] = {"encode": ours["encode"] / encode, "decode": ours["decode"] / decode}
    for_the_eye = {"k": K}, {"max_bytes": len(codec.encode(pixels, k=K, weights=files[0]))}
    for name, target in zip((f"k={K}", "equal bytes"), for_the_eye, strict=True):
        plain, perceptual = (times(files[0], metric=metric, **target) for metric in ("mse", "perceptual"))
        rows[f"perceptual against mse, {name}"] = {step: perceptual[step] / plain[step] for step in plain}
    return rows


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--only", choices=("times", "sizes"))
    arguments = parser.parse_args()
    os.environ["CODEC_THREADS"], AvifImagePlugin.DEFAULT_MAX_THREADS = "1", 1
    study = Study("-".join(filter(None, ["presets", arguments.only])), arguments)
    files = [*filter(None, [arguments.weights]), *model_class(arguments.model).bundled_weights]
    pictures, paths = dict(study.pictures()), [*study.paths.values()]
    if arguments.only != "sizes":
        large = [
            np.array(mosaic(paths[index :: len(LARGE_SIZES)] or paths, *size)) for index, size in enumerate(LARGE_SIZES)
        ]
        for name, group in {study.name: pictures.values(), "2 to 3 megapixels": large}.items():
            rows = [ratios(pixels, files) for pixels in group]
            study.report(name, {key: medians([row[key] for row in rows]) for key in rows[0]})
    if arguments.only != "times":
        for name, pixels in pictures.items():
            study.add(ANCHOR, name, peer_points(pixels, ANCHOR, ["psnr"]))
            for path in files:
                stream = codec.encode(pixels, bpp=max(RATES), weights=path)
                study.add(path.stem, name, points(pixels, slices(stream, weights=path), ["psnr"]))
        for anchor in (ANCHOR, files[-1].stem):
            rates = {path.stem: study.bd_rates(path.stem, anchor, "psnr", PSNR_RANGE) for path in files}
            study.compare(f"BD-rate against {anchor}, %", rates)
    study.save()


if __name__ == "__main__":
    main()
