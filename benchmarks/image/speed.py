"""Encoding and decoding times beside the peers': `python -m benchmarks.image.speed FOLDER`.

Each time is divided by that of one AVIF 4:4:4 encode of the same picture at quality 70, taken just before, and the
tables give medians. Large pictures are mosaics of the folder's. Everything may use every core.
"""

import json
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import codec
from benchmarks.image.peers import ANCHOR, PEERS, QUICK_PEERS
from benchmarks.image.pictures import mosaic
from benchmarks.image.study import Study, argument_parser
from benchmarks.timing import medians, seconds
from codec.support.threads import thread_count

K = 22
OURS, HYPERPRIOR = f"shapley-codec, k={K}", "CompressAI hyperprior, untrained"
LARGE_SIZES = ((1920, 1080), (2304, 1024), (2000, 1500))
SAMPLE = 8  # the other peers and the ten sizes take one picture in so many
ROOT = Path(__file__).resolve().parents[2]

Times = dict[str, float]


class Stopwatch:
    def __init__(self, study: Study, runs: int) -> None:
        self.model, self.runs = study.model, runs
        self.encode = partial(codec.encode, **study.model)
        self.decode = partial(codec.decode, weights=study.model["weights"], output="numpy")

    def round_trip(self, pixels: np.ndarray, encode: Callable[[], bytes], decode: Callable[[bytes], object]) -> Times:
        files: list[bytes] = []
        return {
            "encode": seconds(lambda: files.append(encode()), runs=self.runs),
            "decode": seconds(partial(decode, files[0]), runs=self.runs),
            "bpp": 8 * len(files[0]) / (pixels.shape[0] * pixels.shape[1]),
        }

    def ours(self, pixels: np.ndarray) -> Times:
        return self.round_trip(pixels, partial(self.encode, pixels, k=K), self.decode)

    def peer(self, pixels: np.ndarray, name: str) -> Times:
        return self.round_trip(pixels, partial(PEERS[name].encode, pixels, PEERS[name].typical), PEERS[name].decode)

    def ten_sizes(self, pixels: np.ndarray) -> Times:
        """Ours are cuts of one stream, at the sizes of AVIF's files."""
        avif, sizes = PEERS[ANCHOR], []
        theirs = seconds(lambda: sizes.extend(len(avif.encode(pixels, quality)) for quality in avif.settings), runs=1)

        def cut() -> list[bytes]:
            stream = self.encode(pixels, max_bytes=max(sizes))
            return [codec.truncate(stream, max_bytes=size) for size in sizes]

        ours = seconds(cut, runs=self.runs)
        return {"AVIF s": theirs, "ours s": ours, "times sooner": theirs / ours}

    def without_the_model(self, pixels: np.ndarray) -> Times:
        stream = self.encode(pixels)
        calls = {"truncate": partial(codec.truncate, stream, K), "inspect": partial(codec.inspect, stream)}
        return {name: 1000 * seconds(call, runs=20) for name, call in calls.items()}

    def hyperprior(self, saved: list[Path], python: Path) -> list[Times]:
        command = [python.absolute(), "-m", "benchmarks.image.hyperprior", str(self.runs), *saved]
        return json.loads(subprocess.check_output(command, cwd=ROOT).splitlines()[-1])


def save(pixels: np.ndarray, path: Path) -> Path:
    np.save(path, pixels)
    return path


def compare(
    watch: Stopwatch, pictures: list[np.ndarray], peers: list[str], compressai: Path | None, scratch: Path
) -> dict[str, list[Times]]:
    """By codec, the times of each picture that it was given."""
    rows: dict[str, list[Times]] = defaultdict(list)

    def record(name: str, times: Times, unit: float) -> None:
        ratios = {key: times[key] / unit for key in ("encode", "decode")}
        rows[name].append(times | ratios | {f"{key} ms": 1000 * times[key] for key in ratios})

    units = []
    for index, pixels in enumerate(pictures):
        anchor = watch.peer(pixels, ANCHOR)
        units.append(anchor["encode"])
        record(OURS, watch.ours(pixels), units[-1])
        record(ANCHOR, anchor, units[-1])
        for name in peers if index % SAMPLE == 0 else ():
            record(name, watch.peer(pixels, name), units[-1])
    if compressai:
        saved = [save(pixels, scratch / f"{index}.npy") for index, pixels in enumerate(pictures[::SAMPLE])]
        for times, unit in zip(watch.hyperprior(saved, compressai), units[::SAMPLE], strict=True):
            record(HYPERPRIOR, times, unit)
    return rows


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--runs", type=int, default=2, help="each time is the shortest of so many")
    parser.add_argument("--large", type=int, default=len(LARGE_SIZES), help="pictures of 2 to 3 megapixels")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=QUICK_PEERS, metavar="PEER", help=", ".join(PEERS))
    parser.add_argument("--compressai", type=Path, metavar="PYTHON", help="an interpreter that has CompressAI")
    arguments = parser.parse_args()
    study, peers = Study("speed", arguments), [name for name in arguments.peers if name != ANCHOR]
    study.summary["threads"] = thread_count()
    watch, paths, pictures = (
        Stopwatch(study, arguments.runs),
        [*study.paths.values()],
        [*dict(study.pictures()).values()],
    )
    sizes = LARGE_SIZES[: arguments.large]
    large = [np.array(mosaic(paths[index :: len(sizes)] or paths, *size)) for index, size in enumerate(sizes)]
    watch.decode(watch.encode(pictures[0]))
    with tempfile.TemporaryDirectory() as scratch:
        for name, group in {study.name: pictures, "2 to 3 megapixels": large}.items():
            if group:
                rows = compare(watch, group, peers, arguments.compressai, Path(scratch))
                study.report(name, {key: medians(times) | {"pictures": len(times)} for key, times in rows.items()})
    study.report("ten sizes", {study.name: medians([watch.ten_sizes(pixels) for pixels in pictures[::SAMPLE]])})
    study.report("a whole stream, ms", {study.name: watch.without_the_model(pictures[0])})
    study.save()


if __name__ == "__main__":
    main()
