"""The one training loop, `descend`, and `optimise`, which runs a trainee through it."""

import time
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from codec.errors import CodecError
from codec.support.progress import progress_bar
from codec.training import processes
from codec.training.checkpoint import Checkpoint
from codec.training.trainee import Optimiser, Trainee

_CHECKPOINT_SECONDS = 30
_WARM_UP, _COOL_DOWN = 0.02, 0.6  # shares of the steps


@torch.enable_grad()
def descend(
    network: nn.Module,
    optimisers: Sequence[Optimiser],
    steps: range,
    *,
    loss: Callable[[int], Tensor],
    schedule: Callable[[int], float],
    after_step: Callable[[int, float], None],
    shared: bool = False,
) -> None:
    """Take `steps` down `loss(step)`, each at the share `schedule(step)` of the optimisers' learning rates.

    `after_step` is told each step and its loss. If the work is `shared`, every process of the group takes the same
    steps, along the mean of their gradients.
    """
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    peaks = [(group, group["lr"]) for optimiser in optimisers for group in optimiser.param_groups]
    network.zero_grad()
    for step in steps:
        for group, peak in peaks:
            group["lr"] = peak * schedule(step)
        error = loss(step)
        if not np.isfinite(value := error.item()):
            raise CodecError(f"training diverged at step {step}: the loss is {value}")
        error.backward()
        if shared:
            processes.average_gradients(weights)
        for optimiser in optimisers:
            optimiser.step()
        for weight in weights:
            weight.grad = None
        after_step(step, value)


def optimise(
    trainee: Trainee,
    steps: int,
    seed: Sequence[int],
    device: torch.device,
    checkpoint: Checkpoint | None = None,
    progress: bool = False,
) -> None:
    """Train for `steps` that warm up and cool down, with every process of the group, going on from `checkpoint`."""
    network = trainee.network.to(device)
    optimisers = trainee.optimisers()
    done = checkpoint.restore(network, optimisers) if checkpoint else 0
    # Processes that resumed at different steps would wait for each other for ever.
    if checkpoint and not processes.all_agree(done, device):
        raise CodecError(
            f"not every process sees the same {checkpoint.path}; copy it from the first machine to the rest"
        )
    processes.follow_leader([*network.parameters(), *network.buffers()])
    rank, leader = processes.own_rank(), processes.is_leader()
    saved_at, average = time.monotonic(), None

    with progress_bar("training", steps, progress and leader) as update:

        def after_step(step: int, loss: float) -> None:
            nonlocal saved_at, average
            average = loss if average is None else 0.99 * average + 0.01 * loss
            update(step + 1, f"loss {average:.5g}")
            if checkpoint and leader and (step == 0 or time.monotonic() - saved_at > _CHECKPOINT_SECONDS):
                checkpoint.save(step + 1, network, optimisers)
                saved_at = time.monotonic()

        descend(
            network,
            optimisers,
            range(done, steps),
            loss=lambda step: trainee.loss(np.random.default_rng([*seed, step, rank]), device),
            schedule=lambda step: min(1, (step + 1) / (_WARM_UP * steps), (steps - step) / (_COOL_DOWN * steps)),
            after_step=after_step,
            shared=True,
        )
