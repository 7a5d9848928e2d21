"""The nested boxes of which JP2, AVIF and HEIC files are made."""

from collections.abc import Iterator
from typing import NamedTuple


class Box(NamedTuple):
    kind: bytes
    body: memoryview
    start: int
    """Where the box starts, and ends, in what holds it."""
    end: int


def boxes(data: bytes | memoryview) -> Iterator[Box]:
    view, at = memoryview(data), 0
    while at + 8 <= len(view):
        size, opening = int.from_bytes(view[at : at + 4]), 8
        if size == 1:
            size, opening = int.from_bytes(view[at + 8 : at + 16]), 16
        end = at + size if size else len(view)
        if end < at + opening:
            return
        yield Box(bytes(view[at + 4 : at + 8]), view[at + opening : end], at, end)
        at = end


def inside(data: bytes | memoryview, *path: bytes) -> memoryview:
    """The body of the first box of each kind in turn. It is empty if there is none."""
    view = memoryview(data)
    for kind in path:
        view = next((found.body for found in boxes(view) if found.kind == kind), view[:0])
        view = view[4:] if kind == b"meta" else view  # its version and flags come before the boxes
    return view


def box(kind: bytes, body: bytes | memoryview) -> bytes:
    return b"".join([(8 + len(body)).to_bytes(4), kind, body])


def with_body(data: bytes | memoryview, kind: bytes, body: bytes) -> bytes:
    """`data`, with another body in its first box of that kind."""
    old = next(found for found in boxes(data) if found.kind == kind)
    return b"".join([data[: old.start], box(kind, body), data[old.end :]])
