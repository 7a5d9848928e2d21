"""The command `train`."""

from argparse import ArgumentParser, Namespace, _ActionsContainer

from codec.cli.options import Handler, add_output, add_settings, positive
from codec.cli.outputs import as_private_as


def add_start(options: _ActionsContainer, help: str) -> None:
    """torchrun reads the whole command line, and stops at `--start` as an ambiguous prefix of its `--start-method`."""
    help += "; under torchrun, spell it --weights"
    options.add_argument("--weights", "--start", dest="start", metavar="FILE", help=help)


def train(parser: ArgumentParser) -> Handler:
    """Train or fine-tune a model's weights on a folder of pictures.

    A checkpoint is kept beside the output; after an interruption, the same command goes on from it. For several
    processes or machines, start it as `torchrun ... -m codec train ...`.
    """
    parser.add_argument("model", help="one of `codec models`")
    parser.add_argument("folder", help="the pictures, in any tree of folders")
    add_output(parser, "the weights to write (default: MODEL.safetensors)")
    parser.add_argument("--steps", type=positive, metavar="N", help="batches to train on (default: the model's own)")
    start = parser.add_mutually_exclusive_group()
    add_start(start, "weights to fine-tune (default: the bundled ones)")
    start.add_argument("--from-scratch", action="store_true", help="start from random weights")
    parser.add_argument("--seed", type=int, default=0, help="of the batches and any random weights (default: 0)")
    add_settings(parser)
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")

    def run(arguments: Namespace) -> None:
        from codec.pictures.folders import find_pictures
        from codec.registry import model_class
        from codec.training.run import train

        train(
            model_class(arguments.model),
            find_pictures(arguments.folder),
            arguments.output or f"{arguments.model}.safetensors",
            steps=arguments.steps,
            start=arguments.start,
            from_scratch=arguments.from_scratch,
            seed=arguments.seed,
            overwrite=arguments.overwrite,
            progress=not arguments.quiet,
            settings=dict(arguments.settings),
        )

    return as_private_as("folder", run)
