"""Bytes for equal quality to the eye, beside JPEG XL and AVIF: `python -m benchmarks.image.perceptual FOLDER`.

The judges are libjxl's own `ssimulacra2` and `butteraugli_main`, which must be on the PATH. The weights were fitted to
a likeness of the first, and never to the second.
"""

import math

import numpy as np

import codec
from benchmarks.charts import GREY, OURS, chart, draw
from benchmarks.image.curves import PSNR_RANGE, RATES, Curve, curve, log_rate, peer_points, points, slices
from benchmarks.image.peers import PEER_COLOURS
from benchmarks.image.study import Study, argument_parser

JUDGE = "ssimulacra2"
SCORES = (30, 85)
SPANS = {JUDGE: SCORES, "butteraugli": (-3, -0.5), "ms_ssim": (-math.inf, math.inf), "psnr": PSNR_RANGE}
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
    parser.add_argument("--metrics", nargs="+", default=["perceptual"], help="what to encode for")
    parser.add_argument("--measures", nargs="+", default=[*SPANS], choices=SPANS, help="what to judge by")
    arguments = parser.parse_args()
    study, measures = Study("perceptual", arguments), [*dict.fromkeys([JUDGE, *arguments.measures])]
    orders = {f'metric="{metric}"': metric for metric in arguments.metrics}
    for picture, pixels in study.pictures():
        for name, metric in orders.items():
            stream = codec.encode(pixels, bpp=WIDE_RATES[-1], metric=metric, **study.model)
            study.add(name, picture, points(pixels, slices(stream, WIDE_RATES, arguments.weights), measures))
        for peer in PEERS:
            study.add(peer, picture, peer_points(pixels, peer, measures))
    pairs = [*((name, peer) for name in orders for peer in PEERS), PEERS]
    for measure in measures:
        rates = {f"{name} against {peer}": study.bd_rates(name, peer, measure, SPANS[measure]) for name, peer in pairs}
        study.compare(f"BD-rate on {measure}, %", rates)
    study.save()
    with chart(study.file(".png"), f"Size against quality to the eye ({study.name})") as (axes,):
        for name in study.points:
            colour = PEER_COLOURS.get(name, OURS if orders.get(name) == "perceptual" else GREY)
            draw(axes, mean_rates(study, name), name, colour)
        axes.set(xlim=(0, None), ylim=SCORES, xlabel="bits a pixel (geometric mean)", ylabel="SSIMULACRA2")
        axes.legend()


if __name__ == "__main__":
    main()
