import pytest

import codec
from codec.support.threads import core_count, thread_count


@pytest.mark.parametrize(
    ("text", "count"), [("3", 3), (" 1\n", 1), *((text, core_count()) for text in ("auto", "AUTO", "", " ", "0", "-1"))]
)
def test_the_count_of_threads(monkeypatch, text, count):
    monkeypatch.setenv("CODEC_THREADS", text)
    assert thread_count() == count


@pytest.mark.parametrize("text", ["many", "1.5", "2,4", "²"])
def test_what_is_no_count_is_refused_by_name(stream, photo, monkeypatch, text):
    monkeypatch.setenv("CODEC_THREADS", text)
    for function, argument in [(codec.encode, photo), (codec.decode, stream)]:
        with pytest.raises(codec.CodecError, match=f"^CODEC_THREADS must be .* not '{text}'$"):
            function(argument)


def test_more_threads_than_cores_change_nothing(stream, photo, monkeypatch):
    monkeypatch.setenv("CODEC_THREADS", "1000000")
    assert codec.encode(photo) == stream
