"""A training run's state as a safetensors file, so that resuming unpickles nothing."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from codec.errors import CodecError
from codec.support.files import write_atomically


def save_checkpoint(
    path: Path, run: str, step: int, network: torch.nn.Module, optimisers: Sequence[torch.optim.Optimizer]
) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for parameter, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{parameter}/{name}": torch.as_tensor(value) for name, value in state.items()}
    plain = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()
    }
    write_atomically(path, save(plain, {"run": run, "step": str(step)}), overwrite=True)


def load_checkpoint(path: Path, run: str, network: torch.nn.Module, optimisers: Sequence[torch.optim.Optimizer]) -> int:
    """Restore the network and the optimisers, and return the number of steps already taken."""
    weights = {}
    states: list[dict[int, dict[str, torch.Tensor]]] = [{} for _ in optimisers]
    try:
        with safe_open(path, "pt") as file:
            notes = file.metadata() or {}
            if notes.get("run") != run:
                raise CodecError(f"{path} is the checkpoint of another run ({notes.get('run')!r}); move or delete it")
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
        raise CodecError(f"cannot resume from {path}: {error}; delete it to start again") from error
