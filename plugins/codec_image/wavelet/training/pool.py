"""A ring of recent examples to draw batches from, since examples arrive a picture at a time."""

import numpy as np


class Pool:
    def __init__(self, kind: np.dtype, capacity: int) -> None:
        self._examples = np.empty(capacity, kind)
        # numpy copies records field by field, but plain bytes in one go
        self._bytes = self._examples.view(np.uint8).reshape(capacity, -1)
        self.added = 0

    def add(self, examples: np.ndarray) -> None:
        places = (self.added + np.arange(len(examples))) % len(self._examples)
        self._bytes[places] = examples.view(np.uint8).reshape(len(examples), self._bytes.shape[1])
        self.added += len(examples)

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        """`count` examples; zeros if there are none yet."""
        if not self.added:
            return np.zeros(count, self._examples.dtype)
        chosen = random.integers(min(self.added, len(self._examples)), size=count)
        return self._bytes.take(chosen, axis=0).view(self._examples.dtype)[:, 0]
