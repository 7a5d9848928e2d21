"""The tables of a new weights file: the part of the model that is designed, not learned."""

from collections.abc import Sequence

import numpy as np

from codec_image.wavelet.geometry import level_sizes
from codec_image.wavelet.kernels.lifting import LIFT_BITS, merge
from codec_image.wavelet.kernels.prior import LOGIT_LIMIT, TOTAL
from codec_image.wavelet.kernels.state import LIKELY, REFINE, STAGES, UNLIKELY
from codec_image.wavelet.weights import COLOURS, LEVELS, OWN, ROLES, SIBLINGS

_CDF_9_7 = (-1.586134342, -0.052980118, 0.882911076, 0.443506852)

_GROUP_OF_LEVEL = (0, 0, 1, 2, 2, 2, 2, 2)
# The finest step of each group, in 8-bit levels. They differ by a third of a stage, so that while one group's channel
# is being read, the other groups are not both a whole stage behind.
_STEP_OF_GROUP = (2.8, 2.8 * 2 ** (-1 / 6), 2.8 * 2 ** (-1 / 3))
# The last stage of each channel. Planes are split in two where most pictures spend most of their bytes.
# A long channel lets its group run ahead of the others, so at the fine end the groups break at different stages.
_LAST_STAGES = (
    (10, 9, 8, 7, 6, 5, 4, 2, 0),
    (12, 10, 9, 8, 7, 6, 5, 3, 0),
    (14, 12, 11, 10, 9, 8, 7, 6, 5, 2, 0),
)
# For the eye, most bytes go to coarse levels, and the colour of those has a group of its own.
_EYE_GROUPS = (_GROUP_OF_LEVEL, *[(0, 0, 1, 3, 3, 3, 3, 3)] * 2)
_EYE_LAST_STAGES = ((8, 6, 4, 2, 0), (10, 8, 7, 6, 5, 4, 2, 0), (14, 12, 10, 9, 8, 7, 6, 5, 3, 0), (12, 10, 8, 6, 4, 0))
# How much more an error shows than one in the finest level, for samples that have no gains for the eye.
_VISIBILITY = (1, 1, 2.5, 5, 5, 5, 5, 5)
_CHILD_WEIGHT = 3
BAND_NETWORKS = 16
NETWORKS = 2 * BAND_NETWORKS  # unlikely latents have a set of their own


def _quarters(flag: int, *thresholds: int) -> list[tuple[int, int, int, int]]:
    """For each threshold, a sweep over each cell of the 2x2 lattice."""
    return [(flag, 0, threshold, 1 << cell) for threshold in thresholds for cell in range(4)]


def _sweeps(likely: Sequence[int], early: Sequence[int], late: int) -> list[tuple[int, int, int, int]]:
    """From the thresholds of likely latents, of unlikely ones, and the last of those. Blocks take the rest."""
    return [
        *_quarters(LIKELY, *likely),
        *_quarters(UNLIKELY, *early),
        *_quarters(UNLIKELY, late),
        (REFINE, 0, 0, 15),
        *((UNLIKELY, block, late - 1, 15) for block in (64, 16, 4)),
        *_quarters(UNLIKELY, 0),
    ]


_SWEEPS, _LIGHT_SWEEPS = _sweeps((72, 32, 0), (18, 9), 3), _sweeps((44, 0), (12,), 4)


def _taps(orientation: int) -> list[tuple[int, int, int]]:
    """(band, row, first column) of each run of four context bytes."""
    taps = [(band, row, -1) for band in (OWN, *COLOURS) for row in (-1, 0, 1)]
    first, second = SIBLINGS
    if orientation == 1:  # vertical edges; the siblings lie half a sample lower
        taps += [(OWN, -2, -2), (OWN, 2, -2), (OWN, 0, -5), (OWN, -3, -1)]
        taps += [(first, -1, -1), (first, 0, -1), (second, -1, -1), (second, 0, -1)]
    elif orientation == 2:  # horizontal edges
        taps += [(OWN, -2, -2), (OWN, 2, -2), (OWN, 0, -5), (OWN, 0, 2)]
        taps += [(first, 0, -2), (first, 1, -2), (second, 0, -2), (second, 1, -2)]
    else:
        taps += [(OWN, -2, -2), (OWN, 2, -2), (OWN, 0, -5), (second, -1, -1)]
        taps += [(first, 0, -1), (first, 1, -1), (second, 0, -1), (second, 1, -1)]
    return [*taps, (OWN, 0, -1), (OWN, 0, -1), (OWN, 1, -1)]  # the parent, then the child


def _light_taps(orientation: int) -> list[tuple[int, int, int]]:
    """The first four are read with their signs, and the last is in the parent."""
    first, second = SIBLINGS
    taps = [
        (OWN, -1, -1),
        (OWN, 0, -2 if orientation == 2 else -1),
        (OWN, 1, -1),
        (COLOURS[0], 0, -1),
        (COLOURS[1], 0, -1),
    ]
    return [
        *taps,
        (OWN, -2, -2) if orientation == 1 else (COLOURS[0], 1, -1),
        (first, 0, -1),
        (second, 0, -1),
        (OWN, 0, -1),
    ]


def _neighbours(role: int) -> list[tuple[int, int, int, int]]:
    """(band, row, column, weight) of the scores that a significant latent raises."""
    near = [
        (OWN, row, column, 4 if row and column else 8) for row in (-1, 0, 1) for column in (-1, 0, 1) if row or column
    ]
    far = [(OWN, row, column, 3) for row, column in ((-2, 0), (2, 0), (0, -2), (0, 2))]
    colours = [(band, 0, 0, weight) for band, weight in zip(COLOURS, (4, 2) if role else (1, 1), strict=True)]
    return [*near, *far, *colours, *((band, 0, 0, 3) for band in SIBLINGS)]


def _networks() -> np.ndarray:
    """A prior for each orientation of three levels of brightness and two of colour, and one for the low-pass band."""
    level, orientation = np.arange(LEVELS + 1)[:, None].clip(1), np.arange(4)
    brightness, colour = 3 * level.clip(max=3) - 3 + orientation, 3 * level.clip(max=2) + 6 + orientation
    return np.stack([brightness, colour, colour]) * (orientation > 0)


def _basis_norms(lifting: np.ndarray) -> np.ndarray:
    """The norm of the picture that a coefficient of 1 gives, by level and orientation."""
    sizes, impulse = level_sizes(1, 16 << LEVELS), 1 << 20
    norms = np.ones((LEVELS + 1, 2))
    for level, high in np.ndindex(LEVELS, 2):
        quad = np.zeros((4, *sizes[level + 1]), np.int32)
        quad[high, 0, quad.shape[2] // 2] = impulse
        for size in sizes[level::-1]:
            finer = np.zeros((4, *size), np.int32)
            merge(quad, finer[0], lifting)
            quad = finer
        norms[level + 1, high] = np.linalg.norm(quad[0] / impulse)
    return np.einsum("ld,la->lda", norms, norms).reshape(-1, 4)


def _stages(last_stages: Sequence[Sequence[int]]) -> list[tuple[int, int, int]]:
    return [
        (group, above - 1, last)
        for group, lasts in enumerate(last_stages)
        for above, last in zip((STAGES, *lasts), lasts, strict=False)
    ]


def designed_for_the_eye(sweeps: np.ndarray) -> dict[str, np.ndarray]:
    """What differs in streams for the eye, given the other streams' sweeps."""
    # A latent that is already significant lies where errors are hidden best, so refinement comes last.
    tables = {
        "channels.groups": _EYE_GROUPS,
        "channels.stages": _stages(_EYE_LAST_STAGES),
        "channels.sweeps": sorted(sweeps.tolist(), key=lambda sweep: sweep[0] == REFINE),
    }
    return {name: np.array(table, np.int32) for name, table in tables.items()}


def designed_tensors(light: bool = False) -> dict[str, np.ndarray]:
    """For the full prior, or for the light one, whose networks serve their bands in every sweep."""
    lifting = np.rint(np.array(_CDF_9_7) * (1 << LIFT_BITS)).astype(np.int64)
    norms = _basis_norms(lifting)
    steps = np.rint(257 * np.take(_STEP_OF_GROUP, _GROUP_OF_LEVEL)[:, None] / norms)
    steps[LEVELS, 0] *= 2  # or a white patch on black would not fit a latent's 16 bits
    logits = np.arange(-LOGIT_LIMIT, LOGIT_LIMIT + 1) + 0.5
    integers = {
        "transform.lifting": lifting,
        "transform.steps": steps,
        "channels.groups": [_GROUP_OF_LEVEL] * ROLES,
        "channels.stages": _stages(_LAST_STAGES),
        "channels.sweeps": [
            (*sweep, BAND_NETWORKS * (sweep[0] == UNLIKELY and not light))
            for sweep in (_LIGHT_SWEEPS if light else _SWEEPS)
        ],
        "channels.neighbours": [_neighbours(role) for role in range(ROLES)],
        "channels.independent": [1],
        "channels.child_weight": [_CHILD_WEIGHT],
        "light.taps" if light else "prior.taps": [(_light_taps if light else _taps)(side) for side in range(4)],
        "prior.networks": _networks(),
        "prior.sigmoid": np.rint(TOTAL / (1 + np.exp(-logits / 32))).clip(2, TOTAL - 2),
    }
    return {name: np.array(table, np.int32) for name, table in integers.items()} | {
        "ranking.energy": ((steps * norms / 65535) ** 2).astype(np.float32),
        "ranking.visibility": np.array(_VISIBILITY, np.float32),
    }
