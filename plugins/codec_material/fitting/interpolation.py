"""Chooses how to interpolate between an RTI capture's lights.

A kernel is judged by how well it predicts each photograph from the others, which has a closed form.
"""

from dataclasses import replace

import numpy as np

from codec_material.knots import Kernel, Knots

# The fields of a kernel, then the noise.
_LEAST = np.array([0.15, 0.2, 0.03, 0.03, 0.05, 0.03, 3e-4])
_MOST = np.array([2, 1.5, 300, 30, 2, 3, 0.3])
_TRIED, _BLENDED = 256, 6
_MISFIRE_DEVIATIONS, _MISFIRE_BRIGHTNESS, _MISFIRE_NOISE = 8, 0.75, 1000
_FEWEST_TO_DOUBT = 16


def choose_knots(
    lights: np.ndarray, photographs: np.ndarray, brightness: np.ndarray, rng: np.random.Generator
) -> Knots:
    """`photographs` has a row of values to be interpolated for each light, and `brightness` the mean of its picture."""
    settings = rng.uniform(np.log(_LEAST), np.log(_MOST), (_TRIED, len(_LEAST)))
    candidates = [_knots(lights, setting) for setting in settings]
    misfired = _misfires(candidates, brightness)
    gram = photographs.astype(np.float64) @ photographs.T

    def error(knots: Knots) -> float:
        misses = _misses(_doubting(knots, misfired))[~misfired]
        return np.sqrt(np.maximum((misses @ gram * misses).sum(1), 0)).sum()

    best = np.argsort([error(knots) for knots in candidates])[:_BLENDED]
    return _doubting(_knots(lights, settings[best].mean(0)), misfired)


def _knots(lights: np.ndarray, setting: np.ndarray) -> Knots:
    *fields, noise = np.exp(setting).astype(np.float32).tolist()
    kernel = Kernel(*fields)
    return Knots(kernel, lights, noise * np.square(kernel.amplitude(lights)))


def _misses(knots: Knots) -> np.ndarray:
    """Row i, applied to the photographs, gives photograph i less its prediction from the others."""
    return knots.precision.T / np.diag(knots.precision)[:, None]


def _doubting(knots: Knots, misfired: np.ndarray) -> Knots:
    return (
        replace(knots, noises=np.where(misfired, np.float32(_MISFIRE_NOISE), knots.noises)) if misfired.any() else knots
    )


def _misfires(candidates: list[Knots], brightness: np.ndarray) -> np.ndarray:
    """Photographs far darker than the others predict. They must not darken the lights around them."""
    misfired = np.zeros(len(brightness), bool)
    for _ in range(len(brightness) // _FEWEST_TO_DOUBT):
        misses = np.array([_misses(_doubting(knots, misfired)) @ brightness * ~misfired for knots in candidates])
        miss = misses[np.argsort(abs(misses).sum(1))[:_BLENDED]].mean(0)
        worst = abs(miss).argmax()
        is_rare = -miss[worst] > _MISFIRE_DEVIATIONS * np.median(abs(miss))
        if not (is_rare and brightness[worst] < _MISFIRE_BRIGHTNESS * (brightness[worst] - miss[worst])):
            break
        misfired[worst] = True
    return misfired
