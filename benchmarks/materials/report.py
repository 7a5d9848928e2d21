"""Tables and plots from the results of `benchmarks.materials.quality`: `python -m benchmarks.materials.report`."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from benchmarks.charts import FIGURES, GREY, OURS, chart, draw
from benchmarks.materials.quality import CUT_K, POLYNOMIALS, RESULTS, RTI_K

TUNED = "PCA, RBF chosen on the unseen lights"
MEASURES = {"fitted": "-", "unseen": "--"}
_COLUMNS = 4

Result = dict[str, Any]


def whole(result: Result) -> dict[str, float]:
    return result["stream"]["cuts"][-1]


def rti_quality(result: Result) -> dict[str, float]:
    ours, peer = whole(result), result["PCA"][str(RTI_K)]
    return {
        "ours": ours["unseen"],
        "PCA 9": peer["unseen"],
        "gain": ours["unseen"] - peer["unseen"],
        "gain, light by light": ours["unseen by light"] - peer["unseen by light"],
        "PCA 9, RBF tuned": result[TUNED]["unseen"],
        "PTM": result["PTM"]["unseen"],
        "HSH": max(result[name]["unseen"] for name in POLYNOMIALS if name != "PTM"),
        "ours, fitted": ours["fitted"],
        "PCA 9, fitted": peer["fitted"],
    }


def btf_quality(result: Result) -> dict[str, float]:
    ours, peer = whole(result), result["PCA"]["16"]
    return {
        "ours": ours["fitted"],
        "PCA 8": result["PCA"]["8"]["fitted"],
        "PCA 16": peer["fitted"],
        "gain": ours["fitted"] - peer["fitted"],
        "ours, unseen": ours["unseen"],
        "PCA 16, unseen": peer["unseen"],
        "CPU seconds": round(result["stream"]["CPU seconds"]),
    }


def sizes(result: Result) -> dict[str, Any]:
    """Against PCA's smallest file that is as good, or else its best."""
    ours = whole(result)
    row = {"ours, kB": round(ours["bytes"] / 1000)}
    for measure in MEASURES:
        files = result["PCA files"][measure]
        size, quality, *_ = next((file for file in files if file[1] >= ours[measure]), files[-1])
        row[f"PCA, {measure}, kB"] = f"{size / 1000:.0f}" + ("*" if quality < ours[measure] else "")
        row[f"ratio, {measure}"] = ours["bytes"] / size
    return row


def cutting(result: Result) -> dict[str, float]:
    cut, narrow = result["stream"]["cuts"][CUT_K - 1], result["narrow"]["cuts"][-1]
    return {f"{name}, {measure}": row[measure] for measure in MEASURES for name, row in (("cut", cut), ("k=5", narrow))}


def chosen(result: dict[str, Any]) -> dict[str, Any]:
    """The fit that chooses its own k, beside that with 9 channels."""
    cuts = {"chosen": result["chosen"]["cuts"], f"k={RTI_K}": result["stream"]["cuts"]}
    row = {"k": len(cuts["chosen"])} | {f"{name}, kB": round(each[-1]["bytes"] / 1000) for name, each in cuts.items()}
    return row | {f"{name}, {measure}": each[-1][measure] for measure in MEASURES for name, each in cuts.items()}


def claims(result: Result) -> dict[str, Any]:
    found = result["claims"]
    return {
        **{key: found[key] for key in ("pruned", "narrow from the start", "rank correlation", "best k shared")},
        **{key: " / ".join(map(str, found[key])) for key in ("k at half time", "k at the end")},
        "least lead over random": min(np.subtract(found["Shapley order"], found["random order"])),
    }


def table(results: Mapping[str, Result], row_of: Callable[[Result], Mapping[str, Any]]) -> Iterator[str]:
    rows = {name: row_of(result) for name, result in results.items()}
    first = next(iter(rows.values()))
    rows["mean"] = {
        key: np.mean([row[key] for row in rows.values()]) if isinstance(value, float) else ""
        for key, value in first.items()
    }
    yield f"\n| | {' | '.join(first)} |\n{'|---' * (len(first) + 1)}|"
    for name, row in rows.items():
        yield f"| {name} | {' | '.join(f'{v:.2f}' if isinstance(v, float) else str(v) for v in row.values())} |"


def against_channels(axes: Axes, result: Result) -> None:
    for measure, style in MEASURES.items():
        ours = [(k, cut[measure]) for k, cut in enumerate(result["stream"]["cuts"], 1)]
        peer = [(int(count), row[measure]) for count, row in result["PCA"].items() if int(count) <= 32]
        draw(axes, ours, f"one stream, cut: {measure} lights", OURS, linestyle=style)
        draw(axes, peer, f"PCA: {measure} lights", GREY, linestyle=style)
    if result["kind"] == "RTI":
        axes.plot(18, result["PTM"]["unseen"], "s", label="PTM: unseen lights")
        axes.plot([12, 27], [result[f"HSH {order}"]["unseen"] for order in (1, 2)], "^", label="HSH: unseen lights")
    axes.set(xlabel="channels", ylabel="PSNR, dB")


def against_bytes(axes: Axes, result: Result) -> None:
    for measure, style in MEASURES.items():
        ours = [(cut["bytes"] / 1000, cut[measure]) for cut in result["stream"]["cuts"]]
        peer = [(size / 1000, quality) for size, quality, *_ in result["PCA files"][measure]]
        draw(axes, ours, f"one stream, cut: {measure} lights", OURS, linestyle=style)
        draw(axes, peer, f"best file of PCA and JPEG: {measure} lights", GREY, linestyle=style)
    axes.set(xlabel="kB", ylabel="PSNR, dB", xscale="log", xlim=(10, 2000))
    axes.xaxis.set_major_formatter("{x:g}")


def contribution(axes: Axes, result: Result) -> None:
    shares = np.cumsum(result["stream"]["shares"])
    shares *= 100 / shares[-1]  # frames hold them rounded
    draw(axes, list(enumerate(shares, 1)), "the stream's channels", OURS)
    if "claims" in result:
        wide = 100 * np.array(result["claims"]["cumulative"][1:])
        draw(axes, list(enumerate(wide, 1)), "16 channels, unpruned and in no trained order", GREY)
    axes.set(xlabel="channels", ylabel="cumulative Shapley share, %")


def plot(results: Mapping[str, Result], panel: Callable[[Axes, Result], None], name: str, title: str) -> None:
    FIGURES.mkdir(exist_ok=True)
    rows = len(results) // _COLUMNS + 1
    with chart(FIGURES / f"materials-{name}.png", title) as (unused,):
        figure = unused.get_figure(root=True)
        unused.remove()
        figure.set_size_inches(3.2 * _COLUMNS, 2.7 * rows)
        *panels, key = (figure.add_subplot(rows, _COLUMNS, at + 1) for at in range(len(results) + 1))
        lines = {}
        for axes, (material, result) in zip(panels, results.items(), strict=True):
            panel(axes, result)
            axes.set_title(material)
            lines |= {line.get_label(): line for line in axes.lines}
        key.axis("off")
        key.legend(lines.values(), lines, loc="center")


def main() -> None:
    paths = sorted(RESULTS.glob("*.json"), key=lambda path: (len(path.stem), path.stem))
    found = {path.stem.removeprefix("realrti_"): json.loads(path.read_text()) for path in paths}
    rti, btf = ({name: result for name, result in found.items() if result["kind"] == kind} for kind in ("RTI", "BTF"))
    tables = (rti, rti_quality, "stream"), (btf, btf_quality, "stream"), (rti | btf, sizes, "stream")
    for results, row_of, part in (
        *tables,
        (rti | btf, cutting, "narrow"),
        (rti, chosen, "chosen"),
        (btf, claims, "claims"),
    ):
        if measured := {name: result for name, result in results.items() if part in result}:
            print(*table(measured, row_of), sep="\n")
    plot(rti | btf, against_channels, "channels", "Quality against channels")
    plot(rti | btf, against_bytes, "bytes", "Quality against bytes")
    plot(rti | btf, contribution, "contribution", "Cumulative contribution")


if __name__ == "__main__":
    main()
