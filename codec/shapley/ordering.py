"""The order in which a stream stores its channels."""

from collections.abc import Iterable, Sequence

from codec.shapley.precedence import Pairs, direct_needs

_FRAME_OVERHEAD = 8  # bytes; it keeps a nearly empty channel from looking free


def stream_order(values: Iterable[float], sizes: Iterable[float], precedence: Pairs = ()) -> list[int]:
    """The order of a stream whose channels have these Shapley `values` and are expected to take `sizes` bytes."""
    return best_first([float(value) for value in values], [float(size) + _FRAME_OVERHEAD for size in sizes], precedence)


def best_first(values: Sequence[float], sizes: Sequence[float], precedence: Pairs = ()) -> list[int]:
    """Channels by falling value per byte, each after the channels that it needs.

    A poor channel may stand before a rich one, so a channel is judged together with all that it still waits for, and
    the best such bundle goes next. For chains this is Sidney's rule, which gives the largest area under the curve of
    value against bytes.
    """
    bundles = _with_ancestors(len(values), precedence)
    worth = [sum(values[member] for member in bundle) for bundle in bundles]
    cost = [sum(sizes[member] for member in bundle) for bundle in bundles]
    waiting = set(range(len(values)))
    order: list[int] = []
    while waiting:
        best = max(waiting, key=lambda channel: (worth[channel] / max(cost[channel], 1e-9), -channel))
        for chosen in sorted(bundles[best] & waiting, key=lambda member: (len(bundles[member]), member)):
            order.append(chosen)
            waiting.remove(chosen)
            for channel in waiting:
                if chosen in bundles[channel]:
                    worth[channel] -= values[chosen]
                    cost[channel] -= sizes[chosen]
    return order


def _with_ancestors(channels: int, precedence: Pairs) -> list[set[int]]:
    bundles: list[set[int]] = [set() for _ in range(channels)]
    for channel, needs in direct_needs(channels, precedence).items():
        bundles[channel] = {channel}.union(*(bundles[earlier] for earlier in needs))
    return bundles
