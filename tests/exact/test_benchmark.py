import json
import sys

from PIL import Image

from benchmarks.image import exact
from exact.pictures import PHOTO


def test_the_benchmark_measures_a_folder(tmp_path, monkeypatch):
    Image.fromarray(PHOTO).save(tmp_path / "a.png")
    monkeypatch.setenv("CODEC_THREADS", "1")
    monkeypatch.setattr(sys, "argv", ["exact", str(tmp_path), "--name", "one", "--output", str(tmp_path)])
    exact.main()
    _, whole, cuts, losses, changes = json.loads((tmp_path / "exact-one.json").read_text()).values()
    assert 0.7 < whole["size"]["median"] < 1.3 and 0.8 < cuts["42 dB"]["median"] < 1.2
    assert max(row["highest"] for row in losses.values()) < 1 and not any(row["highest"] for row in changes.values())
