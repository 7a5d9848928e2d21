"""This checkout beside another: `python -m benchmarks.image.versus FOLDER OTHER_CHECKOUT`.

Each runs warm in a process of its own, on one thread, and they take turns picture by picture. The figures are medians
of our CPU time divided by theirs. The other checkout must find what it needs in this environment.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.image.pictures import rgb
from benchmarks.timing import medians
from codec.pictures.folders import find_pictures

_SERVE = """
import functools, hashlib, json, sys, time, timeit, numpy, codec
for line in sys.stdin:
    pixels = numpy.load(line.strip())
    encode = functools.partial(codec.encode, pixels, k=22, weights=sys.argv[1] or None)
    stream = encode()
    calls = [("encode", encode), ("decode", lambda: codec.decode(stream))]
    times = {name: min(timeit.repeat(call, timer=time.process_time, number=1, repeat=4)) for name, call in calls}
    print(json.dumps([times, hashlib.sha256(stream + codec.decode(stream).tobytes()).hexdigest()]), flush=True)
"""


def serve(checkout: Path, weights: str) -> subprocess.Popen:
    path = os.pathsep.join([str(checkout), str(checkout / "plugins")])
    variables = os.environ | {"PYTHONPATH": path, "CODEC_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-P", "-c", _SERVE, weights]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables, text=True)


def ask(server: subprocess.Popen, path: Path) -> list:
    print(path, file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("other", type=Path)
    parser.add_argument("--weights", default="", help="bundled weights that both checkouts have")
    arguments = parser.parse_args()
    rows, same, here = [], 0, Path(__file__).resolve().parents[2]
    with (
        tempfile.TemporaryDirectory() as scratch,
        serve(here, arguments.weights) as ours,
        serve(arguments.other, arguments.weights) as theirs,
    ):
        for path in find_pictures(arguments.folder):
            np.save(saved := Path(scratch, "pixels.npy"), rgb(path))
            (our_times, our_hash), (their_times, their_hash) = ask(ours, saved), ask(theirs, saved)
            rows.append({name: our_times[name] / their_times[name] for name in our_times})
            same += our_hash == their_hash
    print(*(f"{name} {ratio:.3f}" for name, ratio in medians(rows).items()), sep=", ")
    print(f"the same bytes and pixels for {same} of {len(rows)} pictures")


if __name__ == "__main__":
    main()
