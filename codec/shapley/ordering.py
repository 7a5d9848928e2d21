"""The order in which a stream stores its channels."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from codec.errors import CodecError
from codec.model import Precedence


def best_first(values: Sequence[float], sizes: Sequence[float], precedence: Precedence = ()) -> list[int]:
    """Channels by falling value per byte, each after the channels that it needs.

    A poor channel may stand before a rich one, so a channel is judged together with all that it still waits for, and
    the best such bundle goes next. For chains this is Sidney's rule, which gives the largest area under the curve of
    value against bytes.
    """
    needs: list[set[int]] = [set() for _ in values]
    for earlier, later in precedence:
        needs[later].add(earlier)
    bundles = _with_ancestors(needs)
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


def _with_ancestors(needs: list[set[int]]) -> list[set[int]]:
    bundles: list[set[int]] = [set() for _ in needs]
    try:
        for channel in TopologicalSorter(dict(enumerate(needs))).static_order():
            bundles[channel] = {channel}.union(*(bundles[earlier] for earlier in needs[channel]))
    except CycleError as error:
        raise CodecError(f"the precedence has a cycle: {error.args[1]}") from error
    return bundles
