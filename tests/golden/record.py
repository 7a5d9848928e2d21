"""Record what a new golden stream holds: `python -m tests.golden.record NAME`. A record is never replaced."""

import json
import sys
from pathlib import Path

import numpy as np

from tests.golden.reading import pixels, symbols_hash

if __name__ == "__main__":
    path = Path(__file__).with_name(f"{sys.argv[1]}.shc")
    decoded = pixels(path.read_bytes())
    level = 1 / 255 if decoded.dtype.kind == "f" else np.iinfo(decoded.dtype).max // 255
    with path.with_suffix(".json").open("x") as file:
        print(json.dumps({"symbols": symbols_hash(path.read_bytes()), "tolerance": level}), file=file)
    with path.with_suffix(".npy").open("xb") as file:
        np.save(file, decoded)
