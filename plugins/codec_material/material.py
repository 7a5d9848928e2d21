"""What a material stream decodes to."""

from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from codec import CodecError
from codec.support.threads import parallel_map
from codec_material.directions import NORMAL, unit
from codec_material.domain import Domain
from codec_material.network import Network, positions_of, taps_of

_CHUNK = 2048  # texels whose activations stay in a core's cache
_MOST_REMEMBERED = 1 << 26  # floats


class Material:
    """A surface under any light and view.

    Directions point away from the surface: x to the right of the picture, y to its top and z at the camera. Their
    length does not matter. Colours are in the source's units, where an 8-bit or 16-bit maximum is 1. A material that
    was measured from one view ignores `view`.
    """

    def __init__(self, network: Network, domain: Domain, latents: np.ndarray, k: int) -> None:
        self.network, self.domain = network, domain
        self.latents = latents
        """Channels, height, width. Those from `k` on have not arrived, and are 0."""
        self.k = k
        self.shape = (*latents.shape[1:], 3)

    def __repr__(self) -> str:
        kind = ("HDR " if self.domain.hdr else "") + ("BTF" if self.network.architecture.uses_view else "RTI")
        return f"<Material: {kind}, {self.shape[1]}x{self.shape[0]}, {self.k} of {len(self.latents)} channels>"

    def render(self, light: ArrayLike, view: ArrayLike = NORMAL) -> np.ndarray:
        """The whole surface under one light, as float32 of height, width and RGB."""
        lights, views = unit(light, "light"), unit(view, "view")
        if len(lights) != 1 or len(views) != 1:
            raise CodecError("render takes one light and one view; sample takes one for each point")
        with np.errstate(all="ignore"):
            basis = self.network.basis(lights, views)
        colours = np.empty((self.latents[0].size, 3), np.float32)
        remembered = self._remembered

        def shade(start: int) -> None:
            with np.errstate(all="ignore"):
                described = self._describe_chunk(start) if remembered is None else remembered[start // _CHUNK]
                colours[start : start + _CHUNK] = self.domain.expand(self.network.shade(described, basis, lights)).T

        parallel_map(shade, range(0, len(colours), _CHUNK))
        return colours.reshape(self.shape)

    def sample(self, uv: ArrayLike, light: ArrayLike, view: ArrayLike = NORMAL) -> np.ndarray:
        """RGB at points, each with its own light and view. The three arguments broadcast but for their last axis.

        `uv` is (0, 0) at the picture's top left corner and (1, 1) at its bottom right, and repeats beyond. The four
        nearest texels are blended bilinearly.
        """
        points, lights, views, shape = _broadcast(uv, light, view)
        colours = np.empty((len(points), 3), np.float32)

        def shade(start: int) -> None:
            span = slice(start, start + _CHUNK)
            with np.errstate(all="ignore"):
                colours[span] = self._sample(points[span], unit(lights[span], "light"), unit(views[span], "view")).T

        parallel_map(shade, range(0, len(points), _CHUNK))
        return colours.reshape(*shape, 3)

    def _sample(self, uv: np.ndarray, lights: np.ndarray, views: np.ndarray) -> np.ndarray:
        height, width, _ = self.shape
        (column, row), (across, down) = np.divmod((uv % 1 * (width, height) - 0.5).T, 1)
        basis = self.network.basis(lights, views)
        colours = np.zeros((3, len(uv)))
        for right, below in product((0, 1), repeat=2):
            texels = ((row + below) % height * width + (column + right) % width).astype(np.intp)
            weight = (across if right else 1 - across) * (down if below else 1 - down)
            colours += weight * self.domain.expand(self.network.shade(self._describe(texels), basis, lights))
        return colours

    def _describe(self, texels: np.ndarray) -> np.ndarray:
        latents = self.latents.reshape(len(self.latents), -1).take(taps_of(texels, *self.shape[:2]), 1)
        return self.network.describe(latents, positions_of(texels, *self.shape[:2]))

    def _describe_chunk(self, start: int) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self._describe(np.arange(start, min(start + _CHUNK, self.latents[0].size)))

    @cached_property
    def _remembered(self) -> list[np.ndarray] | None:
        """The part of the work that no light changes, unless it would take too much memory."""
        texels, architecture = self.latents[0].size, self.network.architecture
        if texels * (architecture.features + architecture.lobes) > _MOST_REMEMBERED:
            return None
        return parallel_map(self._describe_chunk, range(0, texels, _CHUNK))


def _broadcast(
    uv: ArrayLike, light: ArrayLike, view: ArrayLike
) -> tuple[np.ndarray, np.ndarray, np.ndarray, tuple[int, ...]]:
    try:
        arrays = [np.asarray(array, np.float64) for array in (uv, light, view)]
        shape = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
    except (TypeError, ValueError) as error:
        raise CodecError(f"uv, light and view must be numbers whose leading axes broadcast: {error}") from error
    if [array.shape[-1:] for array in arrays] != [(2,), (3,), (3,)]:
        raise CodecError(f"uv, light and view must end in axes of 2, 3 and 3, not {[array.shape for array in arrays]}")
    if not np.isfinite(arrays[0]).all():
        raise CodecError("uv holds NaN or infinite values")
    points, lights, views = (np.broadcast_to(a, (*shape, a.shape[-1])).reshape(-1, a.shape[-1]) for a in arrays)
    return points, lights, views, shape
