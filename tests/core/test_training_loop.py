import pytest
import torch
from PIL import Image
from safetensors.numpy import load_file

import codec
from codec.training import loop, processes, run
from core.toys import Line, Stripes


@pytest.fixture
def train(tmp_path, monkeypatch):
    (tmp_path / "photos").mkdir()
    Image.new("L", (4, 4)).save(tmp_path / "photos/a.png")
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)

    def train(name="weights", stop_at=None, **options):
        monkeypatch.setattr(Line, "stop_at", stop_at)
        return run.train(Stripes, sorted(tmp_path.glob("photos/*")), tmp_path / name, **{"steps": 80} | options)

    return train


@pytest.fixture
def checkpoint(train, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(stop_at=30)
    return tmp_path / "weights.checkpoint"


def test_a_resumed_run_ends_exactly_as_an_unbroken_one(train, checkpoint):
    resumed = train(stop_at=52)  # 51 steps are left
    assert resumed.read_bytes() == train("unbroken").read_bytes() and not checkpoint.exists()
    assert {name: value.item() for name, value in load_file(resumed).items()} == pytest.approx(
        {"weight": 3, "bias": 1}, abs=0.05
    )


def test_a_checkpoint_of_other_settings_or_pictures_is_refused_and_kept(train, checkpoint, tmp_path):
    with pytest.raises(codec.CodecError, match="another run"):
        train(settings={"part": "other"})
    with pytest.raises(codec.CodecError, match="another run"):
        train(seed=1)
    Image.new("L", (4, 4)).save(tmp_path / "photos/b.png")
    with pytest.raises(codec.CodecError, match="another run"):
        train()
    assert checkpoint.exists()


def test_a_damaged_checkpoint_is_named(train, checkpoint):
    checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    with pytest.raises(codec.CodecError, match=r"cannot resume from .*weights\.checkpoint"):
        train()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"name": "photos/a.png"}, "exists"),
        ({"name": "photos"}, "is a folder"),
        ({"name": "missing/weights"}, "no folder"),
        ({"steps": 0}, "steps"),
        ({"seed": -1}, "seed"),
        ({"start": "other", "from_scratch": True}, "not both"),
    ],
)
def test_mistakes_are_refused_before_the_first_step(train, options, cause):
    with pytest.raises(codec.CodecError, match=cause):
        train(stop_at=1, **options)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(train, checkpoint, monkeypatch):
    kept = checkpoint.read_bytes()
    monkeypatch.setattr(Line, "loss", lambda self, random, device: self.network.bias.sum() / 0)
    with pytest.raises(codec.CodecError, match="diverged at step 29"):
        train()
    assert checkpoint.read_bytes() == kept


@pytest.fixture
def two_gpus(monkeypatch):
    """A machine with two GPUs under torchrun. Its state holds the current GPU, and that on which the group began."""
    state = {"current": torch.device("cuda:0")}
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "test")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: state.update(current=device))
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda name: state.update({name: state["current"]}))
    monkeypatch.setattr(torch.distributed, "destroy_process_group", lambda: None)
    return state


def test_each_process_works_on_its_own_gpu(two_gpus, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    with processes.joined() as device:
        assert device == two_gpus["current"] == two_gpus["nccl"] == torch.device("cuda:1")


def test_more_processes_than_gpus_are_refused(two_gpus, train, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "2")
    with pytest.raises(codec.CodecError, match="--nproc-per-node=2"):
        train()
