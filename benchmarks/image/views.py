"""Thumbnails, regions and the data loader: `python -m benchmarks.image.views FOLDER`.

Times are the CPU time of one thread, ours and the peers' in the same run. Large pictures are mosaics of the folder's.
"""

import io
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import AvifImagePlugin, Image
from torch.utils.data import DataLoader, Dataset

import codec
from benchmarks.image.peers import ANCHOR, PEERS
from benchmarks.image.pictures import mosaic
from benchmarks.image.study import Study, argument_parser
from benchmarks.timing import cpu_seconds, medians
from codec.pictures.quality import psnr
from codec.registry import model_class
from codec.support.threads import THREADS_VARIABLE
from codec.viewport import REDUCTIONS
from codec_image.wavelet.geometry import tiles

K = 22
THUMBNAIL_SOURCE, REGION_SOURCE = (2048, 1536), (4000, 3000)
REDUCE, BITS = 8, 2
BUDGETS = (1, 2, 4, 8)  # bits for each pixel of the result
REGION, CROP = 256, 224
JPEG_QUALITY = 90

Row = dict[str, float]


def use_one_thread() -> None:
    os.environ[THREADS_VARIABLE], AvifImagePlugin.DEFAULT_MAX_THREADS = "1", 1
    torch.set_num_threads(1)


def milliseconds(function: Callable[[], object], runs: int = 1) -> float:
    return 1000 * cpu_seconds(function, runs)


def jpeg_of(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=JPEG_QUALITY)
    return file.getvalue()


def drafted(file: bytes | Path, reduce: int) -> Image.Image:
    """A JPEG file reduces as it decodes. Any other is reduced afterwards."""
    with Image.open(io.BytesIO(file) if isinstance(file, bytes) else file) as picture:
        is_drafted = picture.draft(None, (picture.width // reduce, picture.height // reduce))
        picture.load()
        return picture if is_drafted or reduce == 1 else picture.reduce(reduce)


def lanczos(picture: Image.Image, reduce: int) -> Image.Image:
    return picture.resize((picture.width // reduce, picture.height // reduce), Image.Resampling.LANCZOS)


def quality(original: Image.Image, decoded: Image.Image) -> float:
    return psnr(np.asarray(original), np.asarray(decoded))


def prefix(stream: bytes, result: Image.Image, bits: float) -> bytes:
    return stream[: int(bits * result.width * result.height / 8)]


def thumbnail(picture: Image.Image, stream: bytes, decode: Callable[..., Any]) -> Row:
    wanted = lanczos(picture, REDUCE)
    start, jpeg = prefix(stream, wanted, BITS), jpeg_of(picture)
    ours = milliseconds(partial(decode, start, reduce=REDUCE), runs=9)
    theirs = milliseconds(partial(drafted, jpeg, REDUCE), runs=9)
    uncut, full = milliseconds(partial(decode, stream, reduce=REDUCE), runs=3), milliseconds(partial(decode, stream))
    direct, resized = quality(wanted, decode(start, reduce=REDUCE)), quality(wanted, lanczos(decode(start), REDUCE))
    return {
        **{"prefix ms": ours, "JPEG draft ms": theirs, "times JPEG": ours / theirs},
        **{"dB": direct, "dB behind resizing": resized - direct},
        **{"uncut ms": uncut, "full decode ms": full, "of the full decode": uncut / full},
    }


def budgets(picture: Image.Image, stream: bytes, decode: Callable[..., Any], reduce: int) -> Row:
    """Decibels against the original reduced by Lanczos, from prefixes and from the whole file, and what that reads."""
    wanted, file = lanczos(picture, reduce), io.BytesIO(stream)
    row = {
        f"dB at {bits} bits": quality(wanted, decode(prefix(stream, wanted, bits), reduce=reduce)) for bits in BUDGETS
    }
    return row | {"dB uncut": quality(wanted, decode(file, reduce=reduce)), "stops at": file.tell() / len(stream)}


def regions(stream: bytes, decode: Callable[..., Any]) -> Row:
    """The costliest boxes are centred where four tiles meet. Boxes at random places are measured too."""
    height, width, _ = codec.inspect(stream).shape
    corners = [
        (tile.left - REGION // 2, tile.top - REGION // 2) for tile in tiles(height, width) if tile.left * tile.top
    ]
    corners += np.random.default_rng(0).integers((width - REGION, height - REGION), size=(8, 2)).tolist()
    decoded: list[np.ndarray] = []

    def timed(box: tuple[int, ...] | None) -> float:
        return milliseconds(lambda: decoded.append(decode(stream, box=box, output="numpy")))

    whole, times, difference = timed(None), [], 0
    for left, top in corners:
        times.append(timed((left, top, left + REGION, top + REGION)))
        crop = decoded[0][top : top + REGION, left : left + REGION]
        difference = max(difference, int(abs(decoded.pop() - crop.astype(int)).max()))
    return {
        **{"whole ms": whole, "median box ms": float(np.median(times)), "slowest box ms": max(times)},
        **{"slowest of the whole": max(times) / whole, "largest difference": difference},
    }


class PillowDataset(Dataset):
    """What `codec.StreamDataset` does, for a peer's files."""

    def __init__(self, folder: Path, reduce: int = 1, crop: int | None = None) -> None:
        self.paths, self.reduce, self.crop = sorted(folder.iterdir()), reduce, crop

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        picture = drafted(self.paths[index], self.reduce)
        if self.crop:
            left, top = (int(torch.randint(max(side - self.crop, 0) + 1, ())) for side in picture.size)
            picture = picture.crop((left, top, left + self.crop, top + self.crop))
        return torch.from_numpy(np.array(picture)).permute(2, 0, 1).contiguous()


def loader_rates(study: Study, pictures: list[Image.Image], scratch: Path) -> dict[str, Row]:
    """Pictures a second from one worker, and the mean size of the files."""
    avif, ours = PEERS[ANCHOR], partial(codec.StreamDataset, weights=study.model["weights"])
    presets = [] if study.model["weights"] else model_class(study.model["model"]).preset_weights
    formats: dict[str, tuple[Callable[[Image.Image], bytes], Callable[..., Dataset]]] = {
        f"JPEG, quality {JPEG_QUALITY}": (jpeg_of, PillowDataset),
        f"{ANCHOR}, quality {avif.typical}": (
            lambda picture: avif.file(np.asarray(picture), avif.typical),
            PillowDataset,
        ),
        f"ours, k={K}": (partial(codec.encode, k=K, **study.model), ours),
        **{f"ours, {name}, k={K}": (partial(codec.encode, k=K, preset=name, **study.model), ours) for name in presets},
    }
    settings = {"whole": {}, f"crop={CROP}": {"crop": CROP}, "reduce=2": {"reduce": 2}, "reduce=4": {"reduce": 4}}
    rows = {}
    for name, (encode, dataset) in formats.items():
        folder = Path(tempfile.mkdtemp(dir=scratch))
        sizes = [(folder / f"{index}.shc").write_bytes(encode(picture)) for index, picture in enumerate(pictures)]
        rows[name] = {"kB": float(np.mean(sizes)) / 1000}
        for title, options in settings.items():
            loader = DataLoader(dataset(folder, **options), batch_size=None)
            rows[name][title] = 1000 * len(pictures) / milliseconds(partial(list, loader), runs=2)
    return rows


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--large", type=int, default=3, help="pictures of 3 megapixels")
    arguments = parser.parse_args()
    use_one_thread()
    study = Study("views", arguments)
    paths, count = [*study.paths.values()], arguments.large
    encode, decode = partial(codec.encode, **study.model), partial(codec.decode, weights=study.model["weights"])
    size = THUMBNAIL_SOURCE
    large = [mosaic(paths[index::count] or paths, *size) for index in range(count)]
    pairs = [(picture, encode(picture)) for picture in large]
    title = f"reduce={REDUCE} of {size[0]}x{size[1]}, from {BITS} bits a pixel and uncut"
    study.report(title, {study.name: medians([thumbnail(*pair, decode) for pair in pairs])})
    rows = {
        f"reduce={reduce}": medians([budgets(*pair, decode, reduce) for pair in pairs]) for reduce in REDUCTIONS[1:]
    }
    study.report("bits for each pixel of the result", rows)

    size = REGION_SOURCE
    stream = encode(mosaic(paths, *size))
    cuts = {f"k={K}": codec.truncate(stream, k=K), "0.5 bpp": codec.truncate(stream, bpp=0.5), "uncut": stream}
    study.report(
        f"{REGION}x{REGION} of {size[0]}x{size[1]}", {name: regions(cut, decode) for name, cut in cuts.items()}
    )

    with tempfile.TemporaryDirectory() as scratch:
        groups = {study.name: [Image.fromarray(pixels) for _, pixels in study.pictures()], "the large pictures": large}
        for name, pictures in groups.items():
            study.report(f"pictures a second, {name}", loader_rates(study, pictures, Path(scratch)))
    study.save()


if __name__ == "__main__":
    main()
