"""The training loop that every model shares: progress, checkpoints, resuming, and several processes under torchrun."""

import os
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import distributed

from codec.errors import CodecError
from codec.pictures.folders import find_pictures
from codec.registry import Weights, model_class
from codec.support.files import write_atomically
from codec.support.progress import progress_bar
from codec.training.checkpoint import load_checkpoint, save_checkpoint
from codec.training.trainee import Trainee

_CHECKPOINT_SECONDS = 30
_WARM_UP = 0.02
_COOL_DOWN = 0.6


def train(
    model: str,
    folder: str | PathLike[str],
    output: str | PathLike[str],
    *,
    steps: int | None = None,
    start: Weights = None,
    from_scratch: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    progress: bool = False,
    settings: Mapping[str, str] | None = None,
) -> Path:
    """Train a model on the pictures under `folder`, and write its weights to `output`.

    Training fine-tunes the weights `start`, by default the bundled ones, unless `from_scratch` is set. It keeps a
    checkpoint beside `output`; the same call made again after an interruption goes on from there.
    """
    output = Path(output)
    if output.exists() and not overwrite:
        raise CodecError(f"{output} exists; choose another name or allow overwriting")
    if not output.parent.is_dir():
        raise CodecError(f"cannot write {output}: there is no folder {output.parent}")
    if steps is not None and steps < 1:
        raise CodecError(f"steps must be positive, not {steps}")
    if not 0 <= seed < 1 << 64:
        raise CodecError(f"the seed must be from 0 to 2**64 - 1, not {seed}")
    if from_scratch and start is not None:
        raise CodecError("give weights to start from or train from scratch, not both")
    kind = model_class(model)
    pictures = find_pictures(Path(folder))
    start = None if from_scratch else start or next(iter(kind.bundled_weights), None)
    settings = dict(settings or {})
    torch.manual_seed(seed)
    trainee = kind.trainee(pictures, Path(start) if start else None, settings)
    checkpoint = output.with_name(output.name + ".checkpoint")
    run = f"model {model}, start {start and Path(start).name}, settings {sorted(settings.items())}, {_roll(pictures)}"
    with _process_group() as (rank, device):
        optimise(trainee, steps or trainee.default_steps, checkpoint, run, [seed, rank], device, progress)
        if rank == 0:
            trainee.network.cpu()
            write_atomically(output, trainee.export(), overwrite=overwrite)
            checkpoint.unlink(missing_ok=True)
    return output


def _roll(pictures: Sequence[Path]) -> str:
    """Tells one set of pictures from another, wherever their folder has been moved."""
    listing = repr([(path.name, path.stat().st_size) for path in pictures])
    return f"{len(pictures)} pictures ({zlib.crc32(listing.encode()):08x})"


def optimise(
    trainee: Trainee, steps: int, checkpoint: Path, run: str, seed: list[int], device: torch.device, progress: bool
) -> None:
    leader = not distributed.is_initialized() or distributed.get_rank() == 0
    network = trainee.network.to(device)
    optimisers = trainee.optimisers()
    done = load_checkpoint(checkpoint, run, network, optimisers) if checkpoint.exists() else 0
    _check_in_step(done, checkpoint, device)
    # Loading gives each optimiser new groups, so take them only now.
    peaks = [(group, group["lr"]) for optimiser in optimisers for group in optimiser.param_groups]
    saved_at, average = time.monotonic(), None
    with progress_bar("training", steps, progress and leader) as update:
        for step in range(done, steps):
            for group, peak in peaks:
                group["lr"] = peak * min(1, (step + 1) / (_WARM_UP * steps), (steps - step) / (_COOL_DOWN * steps))
            network.zero_grad()
            loss = trainee.loss(np.random.default_rng([*seed, step]), device)
            if not loss.isfinite():
                raise CodecError(f"training diverged at step {step}; the last checkpoint is kept")
            loss.backward()
            _average_gradients(network)
            for optimiser in optimisers:
                optimiser.step()
            average = loss.item() if average is None else 0.99 * average + 0.01 * loss.item()
            update(step + 1, f"loss {average:.5g}")
            if leader and (step == 0 or time.monotonic() - saved_at > _CHECKPOINT_SECONDS):
                save_checkpoint(checkpoint, run, step + 1, network, optimisers)
                saved_at = time.monotonic()


@contextmanager
def _process_group() -> Iterator[tuple[int, torch.device]]:
    """This process's rank and device. Under torchrun, the processes are joined while the context lasts."""
    cuda = torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if cuda else "cpu")
    if not distributed.is_torchelastic_launched():
        yield 0, device
        return
    distributed.init_process_group("nccl" if cuda else "gloo")
    try:
        yield distributed.get_rank(), device
    finally:
        distributed.destroy_process_group()


def _check_in_step(done: int, checkpoint: Path, device: torch.device) -> None:
    """Processes that resumed at different steps would hold different weights, and wait for each other at the end."""
    if distributed.is_initialized():
        extremes = torch.tensor([done, -done], device=device)
        distributed.all_reduce(extremes, distributed.ReduceOp.MAX)
        if extremes.sum():
            raise CodecError(
                f"not every process sees the same {checkpoint}; copy it from the first machine to the rest"
            )


def _average_gradients(network: torch.nn.Module) -> None:
    if not distributed.is_initialized():
        return
    for parameter in network.parameters():
        if parameter.requires_grad:
            gradient = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            parameter.grad = gradient.contiguous() / distributed.get_world_size()
            distributed.all_reduce(parameter.grad)
