"""A run of `codec train`: from a model's class and some pictures to a weights file."""

import zlib
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Protocol

import torch

from codec.errors import CodecError
from codec.support.files import check_free, write_atomically
from codec.training import processes
from codec.training.checkpoint import Checkpoint
from codec.training.loop import optimise
from codec.training.trainee import Trainee


class Trainable(Protocol):
    """As much of a subclass of `codec.model.Model` as training needs."""

    @property
    def bundled_weights(self) -> Sequence[Path]: ...

    def trainee(self, pictures: Sequence[Path], start: Path | None, settings: Mapping[str, str]) -> Trainee: ...


def train(
    model: Trainable,
    pictures: Sequence[Path],
    output: str | PathLike[str],
    *,
    steps: int | None = None,
    start: str | PathLike[str] | None = None,
    from_scratch: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    progress: bool = False,
    settings: Mapping[str, str] | None = None,
) -> Path:
    """Train the class `model` on `pictures`, and write its weights to `output`.

    Training fine-tunes the weights `start`, by default the bundled ones, unless `from_scratch` is set. It keeps a
    checkpoint beside `output`; the same call made again after an interruption goes on from there.
    """
    output, pictures, settings = Path(output), [Path(path) for path in pictures], dict(settings or {})
    check_free(output, overwrite)
    if not output.parent.is_dir():
        raise CodecError(f"cannot write {output}: there is no folder {output.parent}")
    if not pictures:
        raise CodecError("there are no pictures to train on")
    if steps is not None and steps < 1:
        raise CodecError(f"steps must be positive, not {steps}")
    if from_scratch and start is not None:
        raise CodecError("give weights to start from or train from scratch, not both")
    first = Path(start) if start else None if from_scratch else next(iter(model.bundled_weights), None)
    run = f"{model!r}, start {first and first.name}, seed {seed}, settings {sorted(settings.items())}"
    checkpoint = Checkpoint(output.with_name(output.name + ".checkpoint"), f"{run}, {_roll(pictures)}")
    seed_torch(seed)
    with processes.joined() as device:
        trainee = model.trainee(pictures, first, settings)
        optimise(trainee, steps or trainee.default_steps, [seed, 0], device, checkpoint, progress)
        if processes.is_leader():
            trainee.network.cpu()
            write_atomically(output, trainee.export(), overwrite=overwrite)
            checkpoint.path.unlink(missing_ok=True)
    return output


def seed_torch(seed: int) -> None:
    if not 0 <= seed < 1 << 64:
        raise CodecError(f"the seed must be from 0 to 2**64 - 1, not {seed}")
    torch.manual_seed(seed)


def _roll(pictures: Sequence[Path]) -> str:
    """Tells one set of pictures from another, wherever their folder has been moved."""
    listing = repr([(path.name, path.stat().st_size) for path in pictures])
    return f"{len(pictures)} pictures ({zlib.crc32(listing.encode()):08x})"
