"""Which part of a picture the caller wants, and at what size. Both follow Pillow's `crop` and `reduce`."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

from codec.errors import CodecError
from codec.header import Header
from codec.kinds import kind_of
from codec.limits import Limits
from codec.model import View

REDUCTIONS = (1, 2, 4, 8, 16, 32)

Box = Iterable[float]
"""Left, top, right and bottom, in full-size pixels."""


class Viewport:
    """The arguments `box` and `reduce`, checked. With neither, it is all of any kind of data."""

    def __init__(self, box: Box | None = None, reduce: int = 1) -> None:
        if isinstance(reduce, bool) or not isinstance(reduce, Integral) or reduce not in REDUCTIONS:
            raise CodecError(f"reduce must be one of {', '.join(map(str, REDUCTIONS))}, not {reduce!r}")
        self.reduce: int = int(reduce)
        self.box: tuple[int, int, int, int] | None = None if box is None else _corners(box)

    def size(self, header: Header) -> tuple[int, int]:
        """Width and height of the picture that the caller gets."""
        return self._asked(header).shape[::-1]

    def view(self, header: Header) -> View | None:
        """What the model is asked for: the part of the box that is inside the picture, or None if that is all of it."""
        if self.box is None and self.reduce == 1:
            return None
        if not kind_of(header).is_picture:
            raise CodecError(f"box and reduce need a picture, and this is a stream of the model {header.model!r}")
        asked, (height, width) = self._asked(header), header.shape[:2]
        # A box that misses the picture takes its nearest pixels, which the padding then drops.
        left, top = min(max(asked.left, 0), width - 1), min(max(asked.top, 0), height - 1)
        right, bottom = max(min(asked.right, width), left + 1), max(min(asked.bottom, height), top + 1)
        view = View(left, top, right, bottom, self.reduce)
        if view != asked and self.reduce > 1:
            raise CodecError(f"with reduce, the box must lie inside the {width}x{height} picture; {self.box} does not")
        return None if view == View(0, 0, width, height) else view

    def overhang(self, header: Header) -> tuple[int, int, int, int] | None:
        """If the box reaches beyond the picture: the box, measured from the corner of the `view`."""
        if self.box is None:
            return None
        view, (left, top, right, bottom) = self.view(header) or Viewport()._asked(header), self.box
        return (
            None if view.box == self.box else (left - view.left, top - view.top, right - view.left, bottom - view.top)
        )

    def check(self, header: Header, limits: Limits) -> None:
        """Padding can make a result far larger than its picture."""
        if self.overhang(header):
            pixels = math.prod(self.size(header))
            limits.check("pixels", pixels)
            limits.check("memory", pixels * max(4, (header.shape[2] + 1) * header.depth // 8))

    def _asked(self, header: Header) -> View:
        return View(*(self.box or (0, 0, header.shape[1], header.shape[0])), self.reduce)


def _is_finite(value: Any) -> bool:
    return isinstance(value, Integral) or (isinstance(value, Real) and math.isfinite(value))


def _corners(box: Any) -> tuple[int, int, int, int]:
    values = box.tolist() if hasattr(box, "tolist") else box  # an array or a tensor
    values = [*values] if isinstance(values, Iterable) and not isinstance(values, str | bytes) else []
    if len(values) != 4 or not all(_is_finite(value) for value in values):
        raise CodecError(f"box must be four numbers (left, top, right, bottom), not {box!r}")
    left, top, right, bottom = (int(round(value, 0)) for value in values)
    if left >= right or top >= bottom:
        raise CodecError(f"the box {(left, top, right, bottom)} is empty; it is (left, top, right, bottom), not a size")
    return left, top, right, bottom
