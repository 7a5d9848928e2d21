"""Several processes that train one network, as torchrun starts them. A lone process is a group of one."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, distributed

from codec.errors import CodecError


@contextmanager
def joined() -> Iterator[torch.device]:
    """Yields this process's device. Under torchrun, the processes form a group while the context lasts."""
    cuda = torch.cuda.is_available()
    if distributed.is_initialized() or not distributed.is_torchelastic_launched():
        yield torch.device("cuda" if cuda else "cpu")
        return
    device = _own_gpu() if cuda else torch.device("cpu")
    distributed.init_process_group("nccl" if cuda else "gloo")
    try:
        yield device
    finally:
        distributed.destroy_process_group()


def _own_gpu() -> torch.device:
    """It becomes the current device, or NCCL and every tensor that says only "cuda" would crowd on the first GPU."""
    number, gpus = int(os.environ["LOCAL_RANK"]), torch.cuda.device_count()
    if number >= gpus:
        raise CodecError(f"each process needs a GPU of its own; give torchrun --nproc-per-node={gpus} on this machine")
    torch.cuda.set_device(device := torch.device("cuda", number))
    return device


def own_rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def is_leader() -> bool:
    """The leader alone writes files and shows progress."""
    return own_rank() == 0


def follow_leader(tensors: Iterable[Tensor]) -> None:
    """Overwrite `tensors` with the leader's."""
    if not distributed.is_initialized():
        return
    for tensor in tensors:
        distributed.broadcast(received := tensor.detach().contiguous(), 0)
        tensor.detach().copy_(received)


def leaders_array(array: np.ndarray, device: torch.device) -> np.ndarray:
    """What the leader passes for `array`. It travels by way of `device`."""
    if not distributed.is_initialized():
        return array
    follow_leader([tensor := torch.tensor(array, device=device)])
    return tensor.cpu().numpy()


def all_agree(number: int, device: torch.device) -> bool:
    extremes = torch.tensor([number, -number], device=device)
    if distributed.is_initialized():
        distributed.all_reduce(extremes, distributed.ReduceOp.MAX)
    return not extremes.sum()


def average_gradients(weights: Iterable[Tensor]) -> None:
    if not distributed.is_initialized():
        return
    for weight in weights:
        gradient = torch.zeros_like(weight) if weight.grad is None else weight.grad
        weight.grad = gradient.contiguous() / distributed.get_world_size()
        distributed.all_reduce(weight.grad)
