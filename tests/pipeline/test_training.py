"""`codec train` as users start it."""

import socket
import subprocess
import sys

import pytest
from PIL import Image
from skimage import data

import codec
from codec_image.wavelet.training.trainee import ImageTrainee
from pipeline.helpers import CODEC, environment, psnr, tree, wait_until

TRAIN = ["train", "image", "photos", "--steps", "4"]


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for name in ("astronaut", "chelsea"):
        Image.fromarray(getattr(data, name)()[:256, :256]).save(tmp_path / f"photos/{name}.png")
    return tmp_path / "photos"


def test_a_killed_run_goes_on_from_its_checkpoint(run, photos, tmp_path, monkeypatch):
    sources, checkpoint = tree(photos), tmp_path / "killed.safetensors.checkpoint"
    with subprocess.Popen([*CODEC, *TRAIN, "-o", "killed.safetensors"]) as training:
        wait_until(lambda: checkpoint.exists() or training.poll() is not None)
        training.kill()
    assert checkpoint.exists() and not (tmp_path / "killed.safetensors").exists()
    loss, steps = ImageTrainee.loss, []
    monkeypatch.setattr(ImageTrainee, "loss", lambda *given: steps.append(1) or loss(*given))
    assert run(f"{' '.join(TRAIN)} -o killed.safetensors").status == 0
    assert 0 < len(steps) < 4 and (tmp_path / "killed.safetensors").exists()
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
