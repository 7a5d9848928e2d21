import pytest

from codec.registry import load_model


@pytest.fixture(scope="session")
def weights():
    return load_model("image", None).weights
