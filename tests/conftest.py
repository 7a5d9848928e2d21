from pathlib import Path

import pytest
from hypothesis import settings
from skimage import data

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    parser.addoption("--data", type=Path, default=default, help="folder of public test data; tests skip without it")


@pytest.fixture(scope="session")
def public_data(request):
    folder = request.config.getoption("--data")
    if not folder.is_dir():
        pytest.skip("the public test data is absent; name its folder with --data")
    return folder


@pytest.fixture(scope="session")
def photo():
    """A small RGB photograph, read-only."""
    pixels = data.astronaut()[32:192, 160:288].copy()
    pixels.setflags(write=False)
    return pixels
