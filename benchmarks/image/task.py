"""Channels ranked for a classifier: `python -m benchmarks.image.task FOLDER`. It needs timm.

Each picture is cut to the classifier's size. Our two streams are sliced at the very sizes of AVIF's files, and at some
that AVIF cannot reach. Ranking sees the classifier that then judges, as it would where a known network reads the files.
"""

from collections.abc import Callable, Iterable

import numpy as np
import timm
import torch
from PIL import Image, ImageOps

import codec
from benchmarks.charts import GREY, OURS, chart, draw
from benchmarks.image.curves import Point, cuts
from benchmarks.image.peers import ANCHOR, PEER_COLOURS, PEERS
from benchmarks.image.study import Study, argument_parser

CLASSIFIER = "hf-hub:timm/resnet18.a1_in1k"
FOR_TASK, FOR_MSE = "metric=classifier", 'metric="mse"'
COLOURS = {FOR_TASK: OURS, FOR_MSE: GREY, ANCHOR: PEER_COLOURS[ANCHOR]}
QUALITIES = (0, 15, 25, 35, 45, 55, 65, 75)
SMALL_SIZES = (200, 350)


class Classifier:
    def __init__(self) -> None:
        self._network = timm.create_model(CLASSIFIER, pretrained=True).eval().to(memory_format=torch.channels_last)
        settings = timm.data.resolve_model_data_config(self._network)
        self._mean, self._deviation = torch.tensor(settings["mean"]), torch.tensor(settings["std"])
        self.size = settings["input_size"][1:]

    @torch.inference_mode()
    def log_probabilities(self, picture: Image.Image | np.ndarray) -> torch.Tensor:
        pixels = (torch.from_numpy(np.array(picture)) / 255 - self._mean) / self._deviation
        return self._network(pixels[None].permute(0, 3, 1, 2))[0].log_softmax(0)

    def judge(self, original: np.ndarray) -> Callable[[Image.Image | np.ndarray], Point]:
        """A function that says how far the prediction for a decoded picture is from that for `original`."""
        expected = self.log_probabilities(original)

        def verdict(decoded: Image.Image | np.ndarray) -> Point:
            found = self.log_probabilities(decoded)
            divergence = float(expected.exp() @ (expected - found))
            return {"agreement": int(found.argmax() == expected.argmax()), "divergence": divergence}

        return verdict


def measure(study: Study, picture: str, pixels: np.ndarray, classifier: Classifier) -> None:
    verdict, avif = classifier.judge(pixels), PEERS[ANCHOR]
    files = [avif.file(pixels, quality) for quality in QUALITIES]
    study.add(ANCHOR, picture, [{"bytes": len(file)} | verdict(avif.decode(file)) for file in files])
    sizes = [*SMALL_SIZES, *map(len, files)]
    for name, metric in {FOR_TASK: lambda _, decoded: verdict(decoded)["divergence"], FOR_MSE: "mse"}.items():
        stream = codec.encode(pixels, max_bytes=max(sizes), metric=metric, **study.model)
        verdicts = {size: verdict(decoded) for size, decoded in cuts(stream, sizes, study.model["weights"])}
        kept = (min(size, len(stream)) for size in sizes)
        study.add(name, picture, [{"bytes": size} | verdicts[size] for size in kept])


def means(pictures: Iterable[list[Point]], key: str) -> np.ndarray:
    return np.mean([[point[key] for point in points] for points in pictures], axis=0)


def main() -> None:
    study, classifier = Study("task", argument_parser(__doc__).parse_args()), Classifier()
    for picture, pixels in study.pictures():
        measure(study, picture, np.array(ImageOps.fit(Image.fromarray(pixels), classifier.size)), classifier)
    columns = {"agreement": "share with the original's top class", "divergence": "KL divergence from the original"}
    sizes = means(study.points[FOR_MSE].values(), "bytes")
    with chart(study.file(".png"), f"The same channels, ranked for ResNet-18 ({study.name})", 2) as panels:
        for axes, (key, label) in zip(panels, columns.items(), strict=True):
            rows: dict[str, dict[str, float]] = {f"{size:.0f} bytes": {} for size in sizes}
            for name, colour in COLOURS.items():
                scores = means(study.points[name].values(), key)
                draw(axes, np.transpose([sizes[-len(scores) :], scores]), name, colour, marker="o", markersize=4)
                for row, score in zip(reversed(rows.values()), scores[::-1], strict=False):
                    row[name] = score
            study.report(label, rows)
            axes.set(xlim=(0, None), xlabel="bytes", ylabel=label)
            axes.legend(loc="best")
    study.save()


if __name__ == "__main__":
    main()
