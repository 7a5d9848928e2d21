"""`codec train` as users start it."""

import socket
import subprocess
import sys

import pytest
from PIL import Image
from skimage import data

import codec
from pipeline.helpers import CODEC, environment, psnr, tree, wait_until

TRAIN = ["train", "image", "photos", "--steps", "4"]


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for name in ("astronaut", "chelsea"):
        Image.fromarray(getattr(data, name)()[:256, :256]).save(tmp_path / f"photos/{name}.png")
    return tmp_path / "photos"


def test_a_killed_run_resumes_to_the_same_weights(run, photos, tmp_path):
    sources, checkpoint = tree(photos), tmp_path / "killed.safetensors.checkpoint"
    with subprocess.Popen([*CODEC, *TRAIN, "-o", "killed.safetensors"]) as training:
        wait_until(lambda: checkpoint.exists() or training.poll() is not None)
        training.kill()
    assert checkpoint.exists() and not (tmp_path / "killed.safetensors").exists()
    for name in ("killed", "unbroken"):
        assert run(f"{' '.join(TRAIN)} -o {name}.safetensors").status == 0
    assert (tmp_path / "killed.safetensors").read_bytes() == (tmp_path / "unbroken.safetensors").read_bytes()
    assert not checkpoint.exists() and tree(photos) == sources


def test_two_processes_train_under_torchrun(photos, tmp_path, photo):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [*torchrun, f"--master-port={port}", "-m", "codec", *TRAIN]
    loopback = socket.if_indextoname(1)
    subprocess.run(command, cwd=tmp_path, env=environment(GLOO_SOCKET_IFNAME=loopback), check=True, timeout=600)
    weights = tmp_path / "image.safetensors"
    assert {path.name for path in tmp_path.iterdir()} == {"photos", weights.name}
    assert psnr(codec.decode(codec.encode(photo, weights=weights), weights=weights), photo) > 40
