"""The counts that a map's symbols start from."""

from functools import cache
from math import isqrt

import numpy as np

from codec.planes.kernels.state import MOST_BITS, UNIT, Counts
from codec.planes.kernels.symbols import FRACTIONS

_PRIOR_COUNT = 1 << 13

# Expected errors at which the context changes: about three to an octave.
_SCALES = np.array(sorted({step << octave >> 2 for octave in range(13) for step in (4, 5, 6)}))
_SCALE_CONTEXT = np.searchsorted(_SCALES, np.arange(_SCALES[-1] + 1), side="right") - 1


@cache
def _prior() -> tuple[np.ndarray, np.ndarray]:
    """Counts to start from, for lengths and for planes: Student's t with four degrees of freedom."""
    ranks = np.arange(1 << MOST_BITS)
    distances = np.where(ranks % 2, ranks + 1, -ranks) // 2 * UNIT
    fractions = (2 * np.arange(FRACTIONS) + 1) * UNIT // (4 * FRACTIONS)
    edges = distances[:, None] + [-UNIT // 2, UNIT // 2] - fractions[:, None, None]
    x = (64 * edges // _SCALES[:, None, None, None]).clip(-4096, 4096)
    cumulative = np.array([(t * (t * t + 6 * 64**2) << 24) // isqrt((t * t + 4 * 64**2) ** 3) for t in range(4097)])
    masses = np.diff(np.sign(x) * cumulative[abs(x)]).reshape(-1, len(ranks)).clip(1)
    has_length = np.array([[rank.bit_length()] for rank in range(len(ranks))]) == np.arange(MOST_BITS + 1)
    has_bit = (ranks[:, None] >> np.arange(MOST_BITS) & 1)[..., None] == np.arange(2)
    tables = masses @ has_length, np.tensordot(masses, has_length[..., None, None] & has_bit[:, None], 1)
    lengths, planes = (1 + _PRIOR_COUNT * table // table.sum(-1, keepdims=True).clip(1) for table in tables)
    return lengths.astype(np.int32), planes.astype(np.int32).reshape(-1, 2)


def fresh_counts(bits: int) -> Counts:
    lengths, planes = _prior()
    return Counts(lengths[:, : bits + 1].copy(), planes.copy(), _SCALE_CONTEXT)
