import numpy as np
import pytest

import codec
from codec.networks.narrowing import Choice

VALUES = np.array([1.0, 5, 1, 3])
RANKING = codec.Ranking(VALUES, 0 * VALUES, np.array([1, 3, 0, 2]), np.array([11, 5, 1.4, 3, 1]), "exact", 1)


@pytest.mark.parametrize(
    ("choice", "k"),
    [
        (Choice(3, 0.5), 3),
        (Choice(None, 0.5), 1),
        (Choice(None, 0.95), 2),
        (Choice(None, 0.99), 4),
        (Choice(None, 0.99, most=2), 2),
        (Choice(None, 0.95, error=5), 1),
    ],
)
def test_k_is_given_or_follows_from_the_measured_errors(choice, k):
    assert choice.of(RANKING) == k


def test_an_error_that_is_not_yet_reached_keeps_every_channel():
    with pytest.warns(codec.CodecWarning, match="the least is 1, at k=4"):
        assert Choice(None, 0.95, error=0.5).of(RANKING) == 4
