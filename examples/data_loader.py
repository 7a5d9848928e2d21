"""Train a small classifier on streams, reading more bytes of the same files in each epoch.

The folder has a subfolder for each class, as `codec encode PHOTOS -o STREAMS` makes of a folder that has them.
"""

import argparse
import os

import torch
from torch import nn
from torch.utils.data import DataLoader

import codec

BYTES_BY_EPOCH = (8_000, 24_000, 72_000)


def as_input(picture: torch.Tensor) -> torch.Tensor:
    """Three colours from 0 to 1, of a grey or colour picture with 8 or 16 bits."""
    colours = picture[:3] if len(picture) >= 3 else picture[:1].expand(3, -1, -1)
    return colours.float() / torch.iinfo(picture.dtype).max


def one_thread(worker: int) -> None:
    """The workers fill the cores between them."""
    os.environ["CODEC_THREADS"] = "1"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("streams", help="a folder, or an fsspec URL")
    parser.add_argument("--reduce", type=int, default=2)
    parser.add_argument("--crop", type=int, default=64)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()

    options = {"reduce": arguments.reduce, "crop": arguments.crop, "labels": True, "transform": as_input}
    datasets = [codec.StreamDataset(arguments.streams, max_bytes=size, **options) for size in BYTES_BY_EPOCH]
    network = nn.Sequential(
        *(nn.Conv2d(3, 16, 5, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, len(datasets[0].classes))),
    )
    optimiser = torch.optim.Adam(network.parameters())
    for size, dataset in zip(BYTES_BY_EPOCH, datasets, strict=True):
        loader = DataLoader(dataset, 32, shuffle=True, num_workers=arguments.workers, worker_init_fn=one_thread)
        total = 0.0
        for pictures, labels in loader:
            loss = nn.functional.cross_entropy(network(pictures), labels)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.item() * len(labels)
        print(f"{len(dataset):,} pictures from at most {size:,} bytes each: loss {total / len(dataset):.3f}")


if __name__ == "__main__":
    main()
