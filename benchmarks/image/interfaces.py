"""What each way into the codec costs: `python -m benchmarks.image.interfaces KODAK_FOLDER [SECTION ...]`.

Large pictures are mosaics of the folder's photographs. The peer is Pillow's AVIF 4:4:4 encoder at quality 70.
"""

import argparse
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

import codec
import codec_image  # noqa: F401
from benchmarks.image.peers import ANCHOR, PEERS
from benchmarks.image.pictures import mosaic, rgb
from benchmarks.timing import medians, seconds
from codec.pictures.folders import find_pictures

RESULTS = Path(__file__).with_name("results") / "interfaces.json"
ROOT = Path(__file__).resolve().parents[2]
CODEC = str(Path(sys.executable).with_name("codec"))
K = 22
SIZES = {"64x64": (64, 64), "Kodak": (768, 512), "12 MP": (4000, 3000)}

# Linux's ru_maxrss starts at the parent's peak, so the child reports its own high-water mark.
_MEASURED_RUN = """
import sys, time, codec
from pathlib import Path
codec.decode(codec.encode(sys.argv[1]))
start = time.perf_counter()
stream = codec.encode(sys.argv[2], k=int(sys.argv[3]))
middle = time.perf_counter()
codec.decode(stream)
print(middle - start, time.perf_counter() - middle, Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""

_CONVERT = """
import sys, numpy
from PIL import Image
Image.open(sys.argv[1]).save(sys.argv[2], compress_level=int(sys.argv[3]))
"""

Rows = Iterator[tuple[str, dict[str, float]]]


@dataclass(frozen=True)
class Bench:
    photographs: list[Path]
    scratch: Path

    def picture(self, width: int, height: int) -> Image.Image:
        return mosaic(self.photographs, width, height)

    def file(self, name: str, image: Image.Image) -> str:
        image.save(self.scratch / name, compress_level=1)
        return str(self.scratch / name)


def command(*arguments: object) -> None:
    subprocess.run([CODEC, *map(str, arguments)], check=True, capture_output=True)


def interfaces(bench: Bench) -> Rows:
    for name, size in SIZES.items():
        yield name, _time_interfaces(bench, bench.picture(*size))


def _time_interfaces(bench: Bench, image: Image.Image) -> dict[str, float]:
    source, coded, stream = bench.file("a.png", image), bench.scratch / "a.shc", codec.encode(image, k=K)
    avif, pixels = PEERS[ANCHOR], np.asarray(image)
    calls = {
        "AVIF encode": lambda: avif.encode(pixels, avif.typical),
        "API encode": lambda: codec.encode(image, k=K),
        "Pillow save": lambda: image.save(io.BytesIO(), "SHC", k=K),
        "command encode": lambda: command("encode", source, "-k", K, "--overwrite"),
        "API decode": lambda: codec.decode(stream),
        "Pillow load": lambda: Image.open(io.BytesIO(stream)).load(),
        "command decode": lambda: command("decode", coded, "-o", bench.scratch / "b.png", "--overwrite"),
    }
    return {name: seconds(call, 0.3) for name, call in calls.items()}


def start_up(bench: Bench) -> Rows:
    stream, path = codec.encode(bench.picture(*SIZES["Kodak"])), bench.scratch / "whole.shc"
    path.write_bytes(stream)
    huge = replace(codec.inspect(stream).header, shape=(65535, 65535, 3)).to_bytes()

    def refuse() -> None:
        with suppress(codec.LimitError):
            codec.decode(huge)

    calls = {
        "python -c pass": lambda: subprocess.run([sys.executable, "-c", "pass"], check=True),
        "--help": lambda: command("--help"),
        "inspect": lambda: command("inspect", path),
        "truncate": lambda: command("truncate", path, "-k", 8, "-o", bench.scratch / "cut.shc", "--overwrite"),
        "refusing 65535x65535": refuse,
    }
    yield "start-up", {name: seconds(call, 0.3) for name, call in calls.items()}


def whole_process(bench: Bench) -> Rows:
    """`codec decode` beside a script that turns the same picture's AVIF file into a PNG: medians over the folder."""
    avif, output, rows = PEERS[ANCHOR], bench.scratch / "out.png", []
    for path in bench.photographs:
        (bench.scratch / "a.shc").write_bytes(codec.encode(rgb(path), k=K))
        (bench.scratch / "a.avif").write_bytes(avif.encode(rgb(path), avif.typical))
        row = {
            "codec decode": seconds(partial(command, "decode", bench.scratch / "a.shc", "-o", output, "--overwrite"))
        }
        for name, level in (("AVIF", 6), ("AVIF, fastest PNG", 1)):
            script = [sys.executable, "-c", _CONVERT, bench.scratch / "a.avif", output, str(level)]
            row[name] = seconds(partial(subprocess.check_call, script))
            row[f"ratio to {name}"] = row["codec decode"] / row[name]
        rows.append(row)
    yield "a whole process", medians(rows)


def first_use(bench: Bench) -> Rows:
    """Installs this clone afresh. Its kernel cache cannot be written, as in a read-only container."""
    site, source = bench.scratch / "site", bench.file("first.png", bench.picture(*SIZES["Kodak"]))
    subprocess.check_call([sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, ROOT])
    variables = os.environ | {"PYTHONPATH": str(site), "CODEC_CACHE": os.devnull, "PYTHONDONTWRITEBYTECODE": "1"}
    run = partial(subprocess.check_call, env=variables, cwd=bench.scratch)

    def round_trip() -> None:
        run([sys.executable, site / "bin/codec", "encode", source, "-q", "--overwrite"])
        run([sys.executable, site / "bin/codec", "decode", "first.shc", "-o", "back.png", "-q", "--overwrite"])

    first, *later = (seconds(round_trip, runs=1) for _ in range(6))
    yield "after installing", {"first": first, "later": np.median(later), "ratio": first / np.median(later)}


def threads(bench: Bench) -> Rows:
    def on(count: int, call: Callable[[], object]) -> float:
        with mock.patch.dict(os.environ, CODEC_THREADS=str(count)):
            return seconds(call, runs=1)

    def speed_up(call: Callable[[], object]) -> float:
        """The two take turns, so that a busy spell of a shared machine slows both."""
        one, two = np.min([[on(1, call), on(2, call)] for _ in range(5)], axis=0)
        return one / two

    rows = []
    for start, size in enumerate([(2000, 1500), (1500, 2000), (2304, 1296), (1732, 1732), (2121, 1414)]):
        image = mosaic(bench.photographs[4 * start :] + bench.photographs[: 4 * start], *size)
        calls = {"encode": partial(codec.encode, image, k=K), "decode": partial(codec.decode, codec.encode(image, k=K))}
        rows.append({name: speed_up(call) for name, call in calls.items()})
    yield "two threads against one, 3 MP", medians(rows)


def pieces(bench: Bench) -> Rows:
    def in_pieces(stream: bytes) -> None:
        decoder = codec.Decoder()
        for start in range(0, len(stream), 4096):
            decoder.feed(stream[start : start + 4096])
        decoder.picture()

    for name in ("Kodak", "12 MP"):
        stream = codec.encode(bench.picture(*SIZES[name]), k=K)
        whole, pieced = (seconds(partial(call, stream), 0.5) for call in (codec.decode, in_pieces))
        yield f"4 KB pieces, {name}", {"whole": whole, "in pieces": pieced, "ratio": pieced / whole}


def large(bench: Bench) -> Rows:
    warm_up = bench.file("small.png", bench.picture(64, 64))
    for width, height in [(1897, 1265), (6000, 4000)]:
        source, megapixels = bench.file("large.ppm", bench.picture(width, height)), width * height / 1e6
        for k in (K, 32):
            arguments = [sys.executable, "-c", _MEASURED_RUN, warm_up, source, str(k)]
            encode, decode, peak = map(float, subprocess.check_output(arguments).split())
            row = {"encode s/MP": encode / megapixels, "decode s/MP": decode / megapixels, "peak GB": peak * 1024e-9}
            yield f"{megapixels:.1f} MP, k={k}", row


def batch(bench: Bench) -> Rows:
    source, output = bench.scratch / "pictures", bench.scratch / "streams"
    source.mkdir()
    cores = sorted(os.sched_getaffinity(0))

    def timed(workers: int) -> float:
        """The command inherits this process's cores."""
        shutil.rmtree(output, ignore_errors=True)
        os.sched_setaffinity(0, cores[:workers])
        try:
            return seconds(partial(command, "encode", source, "-o", output, "-k", K, "--workers", workers), runs=1)
        finally:
            os.sched_setaffinity(0, cores)

    large = bench.picture(4000, 3000)
    for side in (64, 128):
        for index, (row, column) in enumerate(product(range(10), range(20))):
            bench.file(
                f"pictures/{index}.png", large.crop((180 * column, 270 * row, 180 * column + side, 270 * row + side))
            )
        pairs = [[timed(1), timed(2)] for _ in range(7)]
        rows = [{"one core": one, "two workers": two, "ratio": one / two} for one, two in pairs]
        yield f"200 pictures of {side}x{side}", medians(rows)


def main() -> None:
    sections = {
        section.__name__: section
        for section in (interfaces, start_up, whole_process, first_use, threads, pieces, large, batch)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="photographs of 768x512")
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)} (default: all)")
    arguments = parser.parse_args()
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(find_pictures(arguments.folder), Path(scratch))
        for section in arguments.sections or sections:
            for name, row in sections[section](bench):
                results[name] = {key: float(f"{value:.3g}") for key, value in row.items()}
                print(f"{name}:", ", ".join(f"{key} {value}" for key, value in results[name].items()), flush=True)
                RESULTS.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
