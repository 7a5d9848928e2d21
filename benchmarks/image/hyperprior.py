"""Times CompressAI's bmshj2018-hyperprior at quality 6 on saved arrays, for `benchmarks.image.speed`.

CompressAI's requirements conflict with ours, so this runs in an environment of its own. The weights are untrained: the
networks do the same arithmetic, and the sizes mean nothing.
"""

import json
import sys

import numpy as np
import torch
from compressai.zoo import bmshj2018_hyperprior

from benchmarks.timing import seconds

_STRIDE = 64


@torch.inference_mode()
def time_picture(model: torch.nn.Module, pixels: np.ndarray, runs: int) -> dict[str, float]:
    batch = torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255
    batch = torch.nn.functional.pad(batch, (0, -pixels.shape[1] % _STRIDE, 0, -pixels.shape[0] % _STRIDE))
    coded: dict = {}
    return {
        "encode": seconds(lambda: coded.update(model.compress(batch)), runs=runs),
        "decode": seconds(lambda: model.decompress(coded["strings"], coded["shape"]), runs=runs),
    }


def main() -> None:
    runs, *paths = sys.argv[1:]
    model = bmshj2018_hyperprior(quality=6, pretrained=False).eval()
    model.update()
    time_picture(model, np.zeros((_STRIDE, _STRIDE, 3), np.uint8), runs=1)
    print(json.dumps([time_picture(model, np.load(path), int(runs)) for path in paths]))


if __name__ == "__main__":
    main()
