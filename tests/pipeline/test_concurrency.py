import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data
from torch.utils.data import DataLoader, Dataset

import codec


class Cuts(Dataset):
    def __init__(self, stream):
        self.stream = stream

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return codec.decode(self.stream[: len(self.stream) * (index + 1) // 4], output="torch")


@pytest.mark.parametrize(("method", "workers"), [("fork", 2), ("spawn", 1)])
def test_data_loader_workers(method, workers, monkeypatch):
    monkeypatch.setenv("CODEC_THREADS", "2")  # so that this process has a pool of threads when it forks
    cuts = Cuts(codec.encode(data.astronaut(), k=16))
    expected = torch.stack([cuts[index] for index in range(len(cuts))])
    loader = DataLoader(cuts, batch_size=2, num_workers=workers, multiprocessing_context=method, timeout=180)
    assert torch.equal(torch.cat(list(loader)), expected)


def test_threads_do_not_disturb_each_other(monkeypatch):
    monkeypatch.setenv("CODEC_THREADS", "2")
    pictures = [data.astronaut()[20 * index :][:200, : 150 + index] for index in range(12)]

    def round_trip(pixels):
        stream = codec.encode(pixels, k=20)
        return stream, codec.decode(stream, output="numpy")

    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(round_trip, pictures))
    for (stream, back), (expected_stream, expected) in zip(together, map(round_trip, pictures), strict=True):
        assert stream == expected_stream and np.array_equal(back, expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.parametrize(("model", "pause"), [("image", 0.005), ("cae", 0.2)])
def test_a_fork_during_another_threads_first_call(model, pause, photo, tmp_path):
    Image.fromarray(photo).save(tmp_path / "photo.tif")
    command = [sys.executable, "-W", "ignore", Path(__file__).with_name("forking.py"), tmp_path / "photo.tif"]
    environment = {**os.environ, "CODEC_THREADS": "2", "OMP_NUM_THREADS": "2"}
    result = subprocess.run([*command, model, str(pause), "90"], capture_output=True, text=True, env=environment)
    assert (result.returncode, result.stderr) == (0, "")
    checksums = result.stdout.split()
    assert len(checksums) >= 4 and (model == "cae" or len(set(checksums)) == 1)  # torch's floats follow its threads
