import pytest
from PIL import Image
from safetensors.numpy import load_file

import codec
from codec.training import loop as training
from core.toys import Line


@pytest.fixture
def train(stripes, tmp_path, monkeypatch):
    (tmp_path / "photos").mkdir()
    Image.new("L", (4, 4)).save(tmp_path / "photos/a.png")
    monkeypatch.setattr(training, "_CHECKPOINT_SECONDS", 0)

    def train(name="weights", stop_at=None, **options):
        monkeypatch.setattr(Line, "stop_at", stop_at)
        return training.train("stripes", tmp_path / "photos", tmp_path / name, **{"steps": 80} | options)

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
        ({"name": "missing/weights"}, "no folder"),
        ({"steps": 0}, "steps"),
        ({"seed": -1}, "seed"),
        ({"start": "other", "from_scratch": True}, "not both"),
    ],
)
def test_mistakes_are_refused_before_the_first_step(train, options, cause):
    with pytest.raises(codec.CodecError, match=cause):
        train(stop_at=1, **options)
