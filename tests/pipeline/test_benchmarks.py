"""The arithmetic behind the published figures, and that the scripts which users start do run."""

import csv
import json
import runpy
import sys

import numpy as np
import pytest
from PIL import Image
from skimage import data

import codec
from benchmarks.image import cache, order, rate_distortion
from benchmarks.image.curves import RATES, bd_rate, mean_curve
from benchmarks.image.peers import PEERS
from pipeline.helpers import ROOT, psnr


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "FOLDER", tmp_path / "cache")


@pytest.fixture
def pixels(tmp_path, monkeypatch):
    """The one picture in `photos/`."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    Image.fromarray(pixels := data.astronaut()[:176, 128:320]).save("photos/a.png")
    return pixels


def line(factor, qualities):
    return [(factor * 2 ** ((quality - 36) / 4), quality) for quality in qualities]


def test_bd_rate_compares_at_equal_quality():
    anchor = line(1, [25, 31, 39, 45])
    assert bd_rate(line(0.8, [30, 33, 50]), anchor) == pytest.approx(-20)
    assert bd_rate([*line(0.8, [30, 33, 50]), (9, 31)], anchor) == pytest.approx(-20)  # a beaten point is ignored
    assert np.isnan(bd_rate(line(1, [43, 50]), anchor)) and np.isnan(bd_rate(line(1, [30]), anchor))


def test_a_mean_curve_joins_points_of_equal_trade_off():
    """In theory a picture gains 6.02 dB a bit, so equal trade-off is equal PSNR, wherever its curve starts."""
    rates = np.linspace(0.1, 6, 60)
    pictures = [[{"bpp": rate, "psnr": start + 6.02 * rate} for rate in rates] for start in (18, 26)]
    assert np.interp(36, *np.transpose(mean_curve(pictures))[::-1]) == pytest.approx((36 - 22) / 6.02, rel=0.01)


def test_the_cache_tells_pictures_peers_and_settings_apart(photo):
    calls = [(PEERS["JPEG"], photo, 50), (PEERS["JPEG"], photo, 60), (PEERS["WebP"], photo, 50)]
    calls += [(PEERS["JPEG"], photo[::-1], 50), (PEERS["JPEG"], photo.reshape(128, 160, 3), 50)]
    files = [peer.file(*rest) for peer, *rest in calls]
    assert files == [peer.encode(*rest) for peer, *rest in calls]
    for path in cache.FOLDER.iterdir():
        path.write_bytes(b"kept " + path.read_bytes())
    assert [peer.file(*rest) for peer, *rest in calls] == [b"kept " + file for file in files]


def test_the_search_for_a_single_order_leaves_each_pictures_own():
    def forecast(values):
        return order.Forecast([2, 0, 1], 10, np.full(3, 100), np.array(values), 1e-5)

    forecasts = [forecast([1e-2, 1e-3, 1e-4]), forecast([2e-2, 5e-4, 1e-4])]
    assert order.best_single_order(forecasts, []) == [0, 1, 2]
    assert order.best_single_order(forecasts, [(2, 1)]) == [0, 2, 1]


def test_rate_distortion_reports_real_slices(pixels, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", "photos", "--peers", "JPEG", "--output", "."])
    rate_distortion.main()
    with (tmp_path / "rate-distortion-photos.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["codec"] == rate_distortion.NAME]
    assert [float(row["bpp"]) for row in rows] == pytest.approx(RATES, rel=0.01)
    decoded = codec.decode(codec.encode(pixels)[: int(rows[4]["bytes"])])
    assert float(rows[4]["psnr"]) == pytest.approx(psnr(decoded, pixels), abs=0.01)
    summary = json.loads((tmp_path / "rate-distortion-photos.json").read_text())
    assert summary["our BD-rate on PSNR against, %"]["JPEG"]["mean"] < -20
    assert (tmp_path / "rate-distortion-photos.png").exists()


def test_the_demo_draws_a_contact_sheet(pixels, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", "out/sheet.png", "--photo", "photos/a.png"])
    runpy.run_path(str(ROOT / "examples/contact_sheet.py"), run_name="__main__")
    assert f"k = 22: the first {len(codec.encode(pixels, k=22)):,} bytes" in capsys.readouterr().out
    with Image.open("out/sheet.png") as sheet:
        assert sheet.width > 2 * sheet.height
