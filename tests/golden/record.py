"""Record what a new golden stream holds: `python -m tests.golden.record NAME`. A record is never replaced.

For an uncut exact stream, save its source as NAME.npy first, so that the answer does not come from the decoder.
"""

import json
import sys
from pathlib import Path

import numpy as np

import codec
from codec.registry import model_for
from tests.golden.reading import pixels, symbols_hash

if __name__ == "__main__":
    path = Path(__file__).with_name(f"{sys.argv[1]}.shc")
    stream = path.read_bytes()
    decoded, header = pixels(stream), codec.inspect(stream).header
    record = {"symbols": symbols_hash(stream)}
    if header.model == "image":
        record["weights"] = model_for(header).weights_path.stem
    else:
        record["tolerance"] = 1 / 255 if decoded.dtype.kind == "f" else np.iinfo(decoded.dtype).max // 255
    with path.with_suffix(".json").open("x") as file:
        print(json.dumps(record), file=file)
    if not path.with_suffix(".npy").exists():
        np.save(path.with_suffix(".npy"), decoded)
