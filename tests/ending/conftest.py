import pytest

from codec.registry import load_model
from codec_image.ending.weights import EndingWeights


@pytest.fixture(scope="session")
def weights():
    return EndingWeights(load_model("image").weights.tensors)
