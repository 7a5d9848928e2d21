"""Size against PSNR and MS-SSIM, beside the standard codecs: `python -m benchmarks.image.rate_distortion FOLDER`.

Our curve is one stream a picture, sliced as plain bytes. Each point of a peer is a separate encode.
"""

import json
import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

import codec
from benchmarks.charts import GREY, OURS, chart, draw
from benchmarks.image.curves import (
    PSNR_RANGE,
    RATES,
    Curve,
    Point,
    bd_rate,
    cuts,
    mean_curve,
    peer_points,
    points,
    sizes_at,
)
from benchmarks.image.peers import ANCHOR, PEER_COLOURS, PEERS, QUICK_PEERS
from benchmarks.image.study import Study, argument_parser

NAME = "shapley-codec"
OTHER_CUTS = "shapley-codec, other cuts"
"""They lengthen the mean curve and give the figures for each k, but enter no BD-rate against a peer."""

MEASURES = {"psnr": ("PSNR", PSNR_RANGE), "ms_ssim": ("MS-SSIM", (-math.inf, math.inf))}
PLOTTED = {"VTM": "--", "CTC": "-.", "DPICT": ":"}
LOW_RATES = (0.03, 0.06)


def measure_stream(study: Study, picture: str, pixels: np.ndarray, ks: Sequence[int], measures: list[str]) -> dict:
    """Record the picture's curve, and return its point at each k that the stream has, and at its last."""
    stream = codec.encode(pixels, **study.model)
    info = codec.inspect(stream)
    ends = list(accumulate((channel.size for channel in info.channels), initial=info.header_size))
    at_k = {k: ends[k] for k in sorted({*ks, info.k}) if k <= info.k}
    standard = {min(size, len(stream)) for size in sizes_at(RATES, pixels.shape)}
    sizes = [*standard, *sizes_at(LOW_RATES, pixels.shape), *at_k.values()]
    measured = {p["bytes"]: p for p in points(pixels, cuts(stream, sizes, study.model["weights"]), measures)}
    study.add(NAME, picture, [point for size, point in measured.items() if size in standard])
    study.add(OTHER_CUTS, picture, [point for size, point in measured.items() if size not in standard])
    return {k: measured[size] for k, size in at_k.items()}


def report_channels(study: Study, pictures: list[dict[int, Point]]) -> None:
    rows = {}
    for k in pictures[0]:
        rates, psnrs = np.transpose([(picture[k]["bpp"], picture[k]["psnr"]) for picture in pictures])
        rows[f"k={k}"] = {"bpp": rates.mean(), "PSNR": psnrs.mean(), "lowest PSNR": psnrs.min()}
    falls = [a["psnr"] - b["psnr"] for picture in pictures for a, b in pairwise(picture.values())]
    study.report("channels", rows)
    study.report("from one k to the next", {"PSNR": {"largest fall": max([0.0, *falls])}})


def our_mean(study: Study, measure: str = "psnr") -> Curve:
    return mean_curve([study.points[NAME][name] + study.points[OTHER_CUTS][name] for name in study.paths], measure)


def read_published(path: Path | None) -> dict[str, Curve]:
    entries = json.loads(path.read_text(encoding="utf-8")) if path else {}
    return {name: sorted(zip(entry["bpp"], entry["psnr_rgb"], strict=True)) for name, entry in entries.items()}


def report_published(study: Study, published: dict[str, Curve]) -> None:
    ours = our_mean(study)
    rows = {
        name: {"BD-rate": bd_rate(ours, curve), "from dB": curve[0][1], "to dB": curve[-1][1]}
        for name, curve in published.items()
    }
    study.report("our mean curve against a published one, %", rows)


def plot(study: Study, peers: list[str], measures: list[str], published: dict[str, Curve]) -> None:
    title = f"One stream cut anywhere, against a separate encode for each size ({study.name})"
    with chart(study.file(".png"), title, len(measures)) as panels:
        for axes, measure in zip(panels, measures, strict=True):
            label, span = MEASURES[measure]
            ours = our_mean(study, measure)
            curves = {NAME: ours} | {peer: mean_curve([*study.points[peer].values()], measure) for peer in peers[::-1]}
            for name, curve in curves.items():
                rates = [] if name == ANCHOR else [*study.bd_rates(name, ANCHOR, measure, span).values()]
                draw(axes, curve, name + (f"  {np.mean(rates):+.0f}%" if rates else ""), PEER_COLOURS.get(name, OURS))
            for name in (name for name in PLOTTED if name in published and measure == "psnr"):
                draw(axes, published[name], f"{name} (published)", GREY, linestyle=PLOTTED[name], linewidth=1.1)
            if shown := [quality for rate, quality in ours if RATES[0] <= rate <= 2]:
                axes.set_ylim(min(shown) - 1, max(shown) + 1)
            axes.set(xlim=(0, 2), xlabel="bits a pixel", ylabel=f"{label} (dB)")
            axes.legend(title=f"bytes against {ANCHOR}", title_fontsize=9, alignment="left")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=QUICK_PEERS, metavar="PEER", help=", ".join(PEERS))
    parser.add_argument("--slow", action="store_true", help="every peer, AVIF at speed 2 included")
    parser.add_argument(
        "--published", type=Path, help='JSON: for each codec, lists "bpp" and "psnr_rgb" on this folder'
    )
    parser.add_argument("--psnr-only", action="store_true", help="leave out MS-SSIM")
    parser.add_argument("-k", nargs="*", type=int, default=[22], help="channel counts to report besides the last")
    arguments = parser.parse_args()
    if arguments.published and arguments.every > 1:
        parser.error("published curves are means over the whole folder, so --published rules out --every")
    study, published = Study("rate-distortion", arguments), read_published(arguments.published)
    peers = [name for name in PEERS if arguments.slow or name in (ANCHOR, *arguments.peers)]
    measures = ["psnr"] if arguments.psnr_only else list(MEASURES)
    channels = []
    for picture, pixels in study.pictures():
        channels.append(measure_stream(study, picture, pixels, arguments.k, measures))
        for peer in peers:
            study.add(peer, picture, peer_points(pixels, peer, measures))
    for measure in measures:
        label, span = MEASURES[measure]
        ours = {peer: study.bd_rates(NAME, peer, measure, span) for peer in peers}
        study.compare(f"our BD-rate on {label} against, %", ours)
        theirs = {peer: study.bd_rates(peer, ANCHOR, measure, span) for peer in peers if peer != ANCHOR}
        study.compare(f"BD-rate on {label} against {ANCHOR}, %", theirs)
    report_channels(study, channels)
    if published:
        report_published(study, published)
    study.save()
    plot(study, peers, measures, published)


if __name__ == "__main__":
    main()
