"""The tensors `ending.*` of a weights file."""

from collections.abc import Mapping

import numpy as np


class EndingWeights:
    def __init__(self, tensors: Mapping[str, np.ndarray]) -> None:
        self.tensors = {name: tensor for name, tensor in tensors.items() if name.startswith("ending.")}
