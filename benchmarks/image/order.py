"""What ranking each picture's channels is worth: `python -m benchmarks.image.order FOLDER`.

The Shapley order meets random orders that respect precedence, and the best single order that a search finds for these
very pictures, with their true channel sizes in hand. Every order is really coded, sliced and decoded. It is judged by
PSNR, by SSIMULACRA2 with `--metric perceptual`, and by the PSNR inside the mask with `--mask`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

import codec
from benchmarks.charts import GREY, OURS, chart, draw
from benchmarks.image.curves import PSNR_RANGE, RATES, Point, points, slices
from benchmarks.image.importance import disc
from benchmarks.image.measures import MEASURES
from benchmarks.image.peers import ANCHOR, PEER_COLOURS
from benchmarks.image.perceptual import JUDGE, SCORES
from benchmarks.image.study import Study, argument_parser
from codec.encoding import Ranked, analyse, write_stream
from codec.model import Precedence
from codec.pictures.quality import mse, psnr
from codec.shapley.precedence import PartialOrder
from codec.targets import Target

SHAPLEY, SINGLE, RANDOM = "Shapley order", "best single order", "random valid order"
COLOURS = {SHAPLEY: OURS, SINGLE: PEER_COLOURS[ANCHOR], RANDOM: GREY}


@dataclass(frozen=True)
class Forecast:
    """A picture's curve under any order, supposing that a channel's size and worth do not depend on its place."""

    order: list[int]
    """The picture's own."""
    header_size: int
    sizes: np.ndarray
    values: np.ndarray
    residual: float

    def cost(self, order: Sequence[int]) -> float:
        """The mean log size over the range of PSNR: what a BD-rate compares."""
        sizes = self.header_size + np.append(0, self.sizes[order].cumsum())
        gains = np.append(0, self.values[order].cumsum())
        wanted = gains[-1] + self.residual - np.logspace(-PSNR_RANGE[0] / 10, -PSNR_RANGE[1] / 10, 57)
        return float(np.log(np.interp(wanted, gains, sizes)).mean())


def forecast(ranked: Ranked, stream: bytes, residual: float) -> Forecast:
    info = codec.inspect(stream)
    sizes = np.array([channel.size for channel in sorted(info.channels, key=lambda channel: channel.id)])
    return Forecast(ranked.order, info.header_size, sizes, np.maximum(ranked.values, 0), residual)


def best_single_order(forecasts: Sequence[Forecast], precedence: Precedence) -> list[int]:
    """Start from the best of the pictures' own orders, and move one channel at a time for as long as that helps."""

    def cost(order: list[int]) -> float:
        return sum(forecast.cost(order) for forecast in forecasts)

    order = min((forecast.order for forecast in forecasts), key=cost)
    while (best := min([order, *_moves(order, precedence)], key=cost)) != order:
        order = best
    return order


def _moves(order: list[int], precedence: Precedence) -> Iterator[list[int]]:
    for source, target in permutations(range(len(order)), 2):
        moved = order.copy()
        moved.insert(target, moved.pop(source))
        if all(moved.index(earlier) < moved.index(later) for earlier, later in precedence):
            yield moved


def coded(ranked: Ranked, order: Sequence[int], target: Target) -> bytes:
    return write_stream(replace(ranked, latents=ranked.latents.copy()), order, target)


def plot(study: Study) -> None:
    def psnrs(pictures: dict[str, list[Point]]) -> np.ndarray:
        curves = (np.transpose([(p["bpp"], p["psnr"]) for p in picture]) for picture in pictures.values())
        return np.array([np.interp(RATES, *curve) for curve in curves])

    measured = {name: psnrs(pictures) for name, pictures in study.points.items()}
    gains = measured[SHAPLEY] - measured[SINGLE]
    with chart(study.file(".png"), f"What the order of the channels is worth ({study.name})", 2) as (means, lead):
        for name, colour in COLOURS.items():
            lines = [values.mean(axis=0) for kind, values in measured.items() if kind.startswith(name)]
            style = {"linestyle": "--", "zorder": 4} if name == SINGLE else {}
            for number, line in enumerate(lines):
                draw(means, np.transpose([RATES, line]), "" if number else name, colour, **style)
        means.set(xlabel="bits a pixel", ylabel="PSNR (dB)", title="Mean of the pictures")
        means.legend()
        for number, gain in enumerate(gains):
            draw(lead, np.transpose([RATES, gain]), "" if number else "one picture", GREY, linewidth=0.6, alpha=0.6)
        draw(lead, np.transpose([RATES, gains.mean(axis=0)]), "mean", OURS)
        lead.set(xlabel="bits a pixel", ylabel="dB", title=f"{SHAPLEY} less the {SINGLE}")
        lead.legend(loc="upper right")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--random", type=int, default=3, metavar="N", help="random orders for each picture")
    parser.add_argument("--metric", default="mse", choices=("mse", "perceptual"))
    parser.add_argument("--mask", action="store_true", help="a disc over a tenth of each picture matters most")
    arguments = parser.parse_args()
    title = "-".join(["order", *[arguments.metric] * (arguments.metric != "mse"), *["mask"] * arguments.mask])
    study, random = Study(title, arguments), np.random.default_rng(0)
    judge, span = ("psnr", PSNR_RANGE) if arguments.metric == "mse" else (JUDGE, SCORES)

    def rank(pixels: np.ndarray) -> Ranked:
        mask = disc(pixels.shape) if arguments.mask else None
        return analyse(pixels, metric=arguments.metric, importance=mask, **study.model)

    def record(name: str, picture: str, pixels: np.ndarray, stream: bytes) -> None:
        decoded = list(slices(stream, RATES, arguments.weights))
        if arguments.mask and judge == "psnr":
            inside = disc(pixels.shape)
            scores = [psnr(pixels[inside][None], each[inside][None]) for _, each in decoded]
        else:
            scores = [MEASURES[judge](pixels, each) for _, each in decoded]
        sizes = points(pixels, decoded, [])
        study.add(name, picture, [size | {judge: score} for size, score in zip(sizes, scores, strict=True)])

    forecasts = []
    for picture, pixels in study.pictures():
        ranked = rank(pixels)
        stream = coded(ranked, ranked.order, Target())
        record(SHAPLEY, picture, pixels, stream)
        whole = codec.decode(stream, weights=arguments.weights, output="numpy")
        forecasts.append(forecast(ranked, stream, mse(pixels, whole)))
    precedence = ranked.latents.precedence
    single, valid = best_single_order(forecasts, precedence), PartialOrder(len(ranked.values), precedence)
    for picture, pixels in study.pictures():
        ranked, drawn = rank(pixels), valid.draw(arguments.random, random)[:, 0].argsort().tolist()
        orders = {SINGLE: single} | {f"{RANDOM} {number}": order for number, order in enumerate(drawn, 1)}
        for name, order in orders.items():
            record(name, picture, pixels, coded(ranked, order, Target(bpp=RATES[-1])))
    rivals = {name: study.bd_rates(SHAPLEY, name, judge, span) for name in study.points if name != SHAPLEY}
    study.compare(f"BD-rate of the {SHAPLEY} against, %", rivals)
    study.summary[SINGLE] = " ".join(map(str, single))
    study.save()
    if title == "order":
        plot(study)


if __name__ == "__main__":
    main()
