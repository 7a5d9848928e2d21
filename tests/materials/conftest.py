import pytest

import codec
from materials import scenes


@pytest.fixture(scope="session")
def rti_stream():
    return codec.encode((scenes.photographs(), scenes.LIGHTS), model="material", k=5, effort=0.08)


@pytest.fixture(scope="session")
def btf_stream():
    return codec.encode(scenes.btf(), model="material", k=4, effort=0.04)


@pytest.fixture(params=["rti", "btf"])
def stream(request):
    return request.getfixturevalue(f"{request.param}_stream")
