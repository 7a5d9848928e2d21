"""What the picture benchmarks share: their arguments, the results of each picture, and the files that they leave."""

import argparse
import csv
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.image.curves import Point, bd_rate, curve
from benchmarks.image.pictures import rgb
from benchmarks.tables import column_names, print_table, rounded
from codec.pictures.folders import find_pictures
from codec.support.progress import progress_bar

RESULTS = Path(__file__).with_name("results")


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="pictures")
    parser.add_argument("--model", default="image")
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="measure only every Nth picture")
    parser.add_argument("--name", help="what the results call these pictures (default: the folder's name)")
    parser.add_argument("--output", type=Path, default=RESULTS, help="folder for the results")
    return parser


class Study:
    """One benchmark on one folder of pictures."""

    def __init__(self, title: str, arguments: argparse.Namespace) -> None:
        self.name = arguments.name or arguments.folder.resolve().name
        self.model = {"model": arguments.model, "weights": arguments.weights}
        """Keyword arguments of `codec.encode`."""
        found = find_pictures(arguments.folder)[:: arguments.every]
        self.paths = {path.relative_to(arguments.folder).as_posix(): path for path in found}
        self.points: dict[str, dict[str, list[Point]]] = {}
        """By codec, then by picture."""
        self.summary: dict[str, Any] = {"pictures": len(found)}
        words = [title, *self.name.lower().split(), *([arguments.model] if arguments.model != "image" else [])]
        self._output, self._stem = arguments.output, "-".join(words)
        self._output.mkdir(parents=True, exist_ok=True)

    def pictures(self) -> Iterator[tuple[str, np.ndarray]]:
        with progress_bar(self._stem, len(self.paths)) as update:
            for done, (name, path) in enumerate(self.paths.items()):
                update(done, name)
                yield name, rgb(path)

    def add(self, codec: str, picture: str, points: list[Point]) -> None:
        self.points.setdefault(codec, {})[picture] = points

    def bd_rates(self, codec: str, anchor: str, measure: str, span: tuple[float, float]) -> dict[str, float]:
        """By picture. Those whose two curves have no quality in common within `span` are left out."""
        rates = {
            picture: bd_rate(curve(points, measure), curve(self.points[anchor][picture], measure), span)
            for picture, points in self.points[codec].items()
        }
        return {picture: rate for picture, rate in rates.items() if np.isfinite(rate)}

    def compare(self, title: str, comparisons: Mapping[str, Mapping[str, float]]) -> None:
        """Report the mean of each set of `bd_rates`, and keep the pictures' own."""
        self.report(title, {name: _spread(list(rates.values())) for name, rates in comparisons.items() if rates})
        self.summary.setdefault("by picture", {})[title] = rounded(comparisons)

    def report(self, title: str, rows: Mapping[str, Mapping[str, float]]) -> None:
        self.summary[title] = rounded(rows)
        print_table(title, self.summary[title])

    def file(self, suffix: str) -> Path:
        return self._output / (self._stem + suffix)

    def save(self) -> None:
        """A CSV file of every point, and a JSON file of all that was reported."""
        rows = [
            {"picture": picture, "codec": codec, **rounded(point)}
            for codec, pictures in self.points.items()
            for picture, points in pictures.items()
            for point in points
        ]
        if rows:
            with self.file(".csv").open("w", newline="") as file:
                writer = csv.DictWriter(file, column_names(rows), lineterminator="\n")
                writer.writeheader()
                writer.writerows(rows)
        self.file(".json").write_text(json.dumps(self.summary, indent=1) + "\n")


def _spread(rates: Sequence[float]) -> dict[str, float]:
    return {"mean": np.mean(rates), "lowest": min(rates), "highest": max(rates), "pictures": len(rates)}
