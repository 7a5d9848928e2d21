"""Bytes for equal SSIMULACRA2, beside JPEG XL and AVIF: `python -m benchmarks.image.perceptual FOLDER`.

The judge is libjxl's own `ssimulacra2`, which must be on the PATH. The encoder never sees it.
"""

import numpy as np

import codec
from benchmarks.charts import GREY, OURS, chart, draw
from benchmarks.image.curves import RATES, Curve, curve, log_rate, peer_points, points, slices
from benchmarks.image.peers import PEER_COLOURS
from benchmarks.image.study import Study, argument_parser

JUDGE = "ssimulacra2"
SCORES = (30, 85)
PEERS = ("JPEG XL", "AVIF")
WIDE_RATES = (*RATES, 4)  # a detailed photograph scores under 85 at 2.8 bits a pixel


def mean_rates(study: Study, name: str) -> Curve:
    """The geometric mean of the rates at each score. A curve that stops short of a score goes on as the others do."""
    scores = np.linspace(*SCORES, 56)
    fits = filter(None, (log_rate(curve(picture, JUDGE)) for picture in study.points[name].values()))
    logs = np.ma.masked_invalid([fit(scores) for fit in fits])
    anchor = logs.count(axis=0).argmax()
    rise = np.append(0, np.diff(logs).mean(axis=0).filled(0).cumsum())
    means = np.exp(logs[:, anchor].mean() + rise - rise[anchor])
    return list(np.transpose([means, scores])[logs.count(axis=0) > len(logs) / 2])


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--metrics", nargs="+", default=["perceptual", "mse"], help="the orders to measure")
    arguments = parser.parse_args()
    study = Study("perceptual", arguments)
    orders = {f'metric="{metric}"': metric for metric in arguments.metrics}
    for picture, pixels in study.pictures():
        for name, metric in orders.items():
            stream = codec.encode(pixels, bpp=WIDE_RATES[-1], metric=metric, **study.model)
            study.add(name, picture, points(pixels, slices(stream, WIDE_RATES, arguments.weights), [JUDGE]))
        for peer in PEERS:
            study.add(peer, picture, peer_points(pixels, peer, [JUDGE]))
    pairs = [*((name, peer) for name in orders for peer in PEERS), PEERS[::-1]]
    study.compare(
        f"BD-rate on SSIMULACRA2 from {SCORES[0]} to {SCORES[1]}, %",
        {f"{name} against {peer}": study.bd_rates(name, peer, JUDGE, SCORES) for name, peer in pairs},
    )
    study.save()
    with chart(study.file(".png"), f"The same channels, ranked for the eye ({study.name})") as (axes,):
        for name in study.points:
            colour = PEER_COLOURS.get(name, OURS if orders.get(name) == "perceptual" else GREY)
            draw(axes, mean_rates(study, name), name, colour)
        axes.set(xlim=(0, None), ylim=SCORES, xlabel="bits a pixel (geometric mean)", ylabel="SSIMULACRA2")
        axes.legend()


if __name__ == "__main__":
    main()
