"""`codec train` and `codec width` as users start them."""

import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from skimage import data
from torch.distributed.run import parse_args as torchrun_arguments

import codec
from codec.cli import build_parser
from codec_image.wavelet.model import ImageModel
from pipeline.helpers import CODEC, environment, psnr, tree, wait_until

SMALL_CAE = "cae photos --set channels=8 --set width=8 --set crop=16"


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for name in ("astronaut", "chelsea"):
        Image.fromarray(getattr(data, name)()[:256, :256]).save(tmp_path / f"photos/{name}.png")
    return tmp_path / "photos"


def torchrun(folder, *arguments):
    """Two processes on the loopback interface. Returns what they print."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = f"-m torch.distributed.run --nproc-per-node=2 --master-addr=127.0.0.1 --master-port={port}"
    variables = environment(GLOO_SOCKET_IFNAME=socket.if_indextoname(1))
    command = [sys.executable, *launcher.split(), *arguments]
    return subprocess.check_output(command, cwd=folder, env=variables, text=True, timeout=600)


def test_a_killed_run_goes_on_from_its_checkpoint(run, photos):
    line, sources = f"train {SMALL_CAE} --from-scratch -o killed.safetensors", tree(photos)
    weights, checkpoint = Path("killed.safetensors"), Path("killed.safetensors.checkpoint")
    with subprocess.Popen([*CODEC, *shlex.split(line)]) as training:
        wait_until(lambda: checkpoint.exists() or training.poll() is not None)
        training.kill()
    assert checkpoint.exists() and not weights.exists()

    # No fresh start would come near this value.
    with safe_open(checkpoint, "np") as file:
        notes, tensors = file.metadata(), load_file(checkpoint)
    bias = min(name for name in tensors if re.fullmatch(r"network/0\..*bias", name))
    save_file(tensors | {bias: tensors[bias] * 0 + 7}, checkpoint, notes)
    assert run(f"{line} --steps {int(notes['step']) + 3}").status == 0
    assert load_file(weights)[bias.replace("network/0.0", "encoder")] == pytest.approx(7, abs=0.1)
    assert not checkpoint.exists() and tree(photos) == sources


def test_two_processes_fine_tune_under_torchrun(photos, tmp_path, photo):
    start = ImageModel.bundled_weights[0]
    torchrun(tmp_path, "-m", "codec", "train", "image", "photos", "--steps", "4", "--weights", start)
    weights = tmp_path / "image.safetensors"
    assert {path.name for path in tmp_path.iterdir()} == {"photos", weights.name}
    assert psnr(codec.decode(codec.encode(photo, weights=weights), weights=weights), photo) > 40


def test_two_processes_find_one_width_under_torchrun(photos, tmp_path, photo):
    printed = torchrun(tmp_path, *shlex.split(f"-m codec width {SMALL_CAE} -k 5 --steps 4 --samples 2 -o narrow"))
    assert printed.count("Ranking of 8 channels") == 1
    assert tree(tmp_path / "narrow").keys() == {"weights.safetensors", "ranking.json", "ranking.png", "training.png"}
    assert codec.inspect(codec.encode(photo, model="cae", weights=tmp_path / "narrow/weights.safetensors")).k == 5


def test_processes_that_begin_apart_draw_their_own_batches_and_end_alike(tmp_path):
    (tmp_path / "program.py").write_text("""
import os, torch, codec
from safetensors.torch import save_file
from codec.training import processes

rank = os.environ["RANK"]
torch.manual_seed(int(rank))
seen = {}

def draw(count, random):
    seen["batch"] = torch.tensor(random.normal(size=(count, 9)))
    return seen["batch"] * (1 + torch.rand(9))

with processes.joined():
    found = codec.find_width(torch.nn.Linear(9, 9), torch.nn.Linear(9, 9), draw, steps=6, k=4, samples=8, tolerance=0.5)
save_file({**found.encoder.state_dict(), **seen}, f"{rank}.safetensors")
""")
    torchrun(tmp_path, "program.py")
    first, second = (load_file(tmp_path / f"{rank}.safetensors") for rank in range(2))
    assert (first["weight"] == second["weight"]).all() and (first["batch"] != second["batch"]).all()


@pytest.mark.parametrize("command", ["train", "width"])
def test_torchrun_passes_on_every_option(run, command):
    usage, options = run(f"{command} --help").out.decode().split("\noptions:")
    spellings = set(re.findall(r"(?:^  |, )(--?[a-z][\w-]*)", options, re.MULTILINE))
    assert {"--weights", "--start", "--steps", "--set", "-o"} < spellings and "--start" not in usage
    for option in spellings - {"--start"}:
        for words in [option, "1"], [f"{option}=1"]:
            assert torchrun_arguments(["-m", "codec", command, *words]).training_script_args == [command, *words]


@pytest.mark.parametrize("command", ["train", "width"])
def test_start_is_another_name_for_weights(command):
    words = [command, "cae", "photos", "--start", "old.safetensors"]
    assert torchrun_arguments(["-m", "--", "codec", *words]).training_script_args == words
    for option in "--start", "--weights":
        assert build_parser(command).parse_args([*words[:3], option, words[4]]).start == words[4]


@pytest.mark.parametrize("command", ["train", "width"])
def test_a_seed_out_of_range_is_named(run, photos, command):
    result = run(f"{command} {SMALL_CAE} --seed {2**64}")
    assert result.status == 1 and "the seed must be" in result.err


@pytest.mark.parametrize("line", ["train cae in -o out/w.safetensors --steps 1", "rank in -o out"])
def test_what_is_learned_from_private_pictures_is_private(run, folder, tmp_path, line):
    (folder / "a.png").chmod(0o600)
    (tmp_path / "out").mkdir()
    assert run(line).status == 0
    assert {path.stat().st_mode & 0o077 for path in (tmp_path / "out").iterdir()} == {0}
