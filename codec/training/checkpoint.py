"""A training run's state as a safetensors file, so that resuming unpickles nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from codec.errors import CodecError
from codec.support.files import write_atomically
from codec.training.trainee import Optimiser


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run: str
    """Describes the run, so that no other resumes from its file."""

    def save(self, step: int, network: torch.nn.Module, optimisers: Sequence[Optimiser]) -> None:
        tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
        for number, optimiser in enumerate(optimisers):
            for parameter, state in optimiser.state_dict()["state"].items():
                tensors |= {f"{number}/{parameter}/{name}": torch.as_tensor(value) for name, value in state.items()}
        plain = {
            name: each.detach().cpu().clone(memory_format=torch.contiguous_format) for name, each in tensors.items()
        }
        write_atomically(self.path, save(plain, {"run": self.run, "step": str(step)}), overwrite=True)

    def restore(self, network: torch.nn.Module, optimisers: Sequence[Optimiser]) -> int:
        """Load the network and the optimisers if there is a file, and return the number of steps already taken."""
        if not self.path.exists():
            return 0
        weights = {}
        states: list[dict[int, dict[str, torch.Tensor]]] = [{} for _ in optimisers]
        try:
            with safe_open(self.path, "pt") as file:
                notes = file.metadata() or {}
                if (run := notes.get("run")) != self.run:
                    raise CodecError(f"{self.path} is the checkpoint of another run ({run!r}); move or delete it")
                for key in file.keys():  # noqa: SIM118 (the file is not iterable)
                    owner, name = key.split("/", 1)
                    if owner == "network":
                        weights[name] = file.get_tensor(key)
                    else:
                        parameter, name = name.split("/", 1)
                        states[int(owner)].setdefault(int(parameter), {})[name] = file.get_tensor(key).clone()
            network.load_state_dict(weights)
            for optimiser, state in zip(optimisers, states, strict=True):
                optimiser.load_state_dict({"state": state, "param_groups": optimiser.state_dict()["param_groups"]})
            return int(notes["step"])
        except (SafetensorError, RuntimeError, ValueError, LookupError) as error:
            cause = " ".join(str(error).split())
            raise CodecError(f"cannot resume from {self.path}: {cause}; delete it to start again") from error
