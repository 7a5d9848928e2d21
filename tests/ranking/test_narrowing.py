import numpy as np
import pytest

import codec
from codec.networks.narrowing import Choice


@pytest.mark.parametrize(
    ("choice", "k"),
    [(Choice(3, 0.5), 3), (Choice(None, 0.5), 1), (Choice(None, 0.95), 4), (Choice(None, 0.95, most=2), 2)],
)
def test_k_is_given_or_follows_from_the_coverage(choice, k):
    values = np.array([1.0, 5, 1, 3])
    assert choice.of(codec.Ranking(values, 0 * values, np.array([1, 3, 0, 2]), np.zeros(5), "exact", 1)) == k
