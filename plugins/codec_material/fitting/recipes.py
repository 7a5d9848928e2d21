"""The sizes and schedules of a fit. Steps are counted, never timed, so a seed gives one result."""

from dataclasses import dataclass, replace

import numpy as np

from codec_material.knots import MOST_KNOTS
from codec_material.network import Architecture
from codec_material.settings import Settings
from codec_material.sources import Capture

_SAME_VIEW = 1e-3


@dataclass(frozen=True)
class Recipe:
    architecture: Architecture
    texel_steps: int
    direction_steps: int
    price: float
    """What one nat a texel costs, in nats of squared error. Each map's rounding then adds half this share of error."""
    batch: int
    wide_share: float = 0.25
    """The part of the steps taken before pruning."""


RTI = Recipe(Architecture(16, False, 64, 2, 0, 0, 40, 32, 0), 3000, 0, price=0.04, batch=512)
BTF = Recipe(Architecture(16, True, 128, 2, 128, 3, 40, 0, 0), 3000, 5000, price=0.007, batch=512)


def recipe_for(capture: Capture, settings: Settings) -> Recipe:
    uses_view = bool(np.ptp(capture.views, axis=0).max() > _SAME_VIEW)
    knots = 0 if uses_view or len(capture.lights) > MOST_KNOTS else len(capture.lights)
    recipe = RTI if knots else BTF
    return replace(
        recipe,
        architecture=replace(recipe.architecture, channels=settings.starting_width, uses_view=uses_view, knots=knots),
        texel_steps=max(2, round(recipe.texel_steps * settings.effort)),
        direction_steps=max(2, round(recipe.direction_steps * settings.effort)),
        price=recipe.price * settings.coarseness,
    )
