"""The commands `rank` and `width`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from codec.cli.options import Handler, add_limits, add_output, add_settings, add_weights, limits_of, positive
from codec.cli.outputs import as_private_as
from codec.cli.terminal import printable, tell
from codec.cli.training import add_start
from codec.errors import CodecError
from codec.support.files import check_free, write_atomically

_WEIGHTS = "weights.safetensors"


def rank(parser: ArgumentParser) -> Handler:
    """Report what each of a model's channels is worth on your data, and how many are needed."""
    parser.add_argument("source", help="a folder of pictures, or one source")
    parser.add_argument("--model", help="one of `codec models` (default: the one that `codec encode` uses)")
    add_weights(parser)
    parser.add_argument("--metric", default="mse", help="what channels are ranked by (default: mse)")
    help = "most pictures to take, spread evenly over the folder (default: 64)"
    parser.add_argument("--samples", type=positive, default=64, metavar="N", help=help)
    parser.add_argument("--json", action="store_true", help="print the ranking as JSON")
    add_output(parser, "a folder for ranking.json and ranking.png")
    add_settings(parser)
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    add_limits(parser)

    def run(arguments: Namespace) -> None:
        from codec.batch.operations import parse_settings
        from codec.encoding import analyse
        from codec.kinds import kind_of
        from codec.pictures.folders import find_pictures
        from codec.registry import default_model, model_class
        from codec.shapley.ranking import RANKING_FILES
        from codec.shapley.survey import evenly, survey

        if arguments.output:
            _check_folder(Path(arguments.output), RANKING_FILES, arguments.overwrite)
        model, source = arguments.model or default_model(), Path(arguments.source)
        sources = find_pictures(source) if kind_of(model_class(model)).is_picture and source.is_dir() else [source]
        sources = evenly(sources, arguments.samples)
        analyse_one = partial(
            analyse,
            model=model,
            weights=arguments.weights,
            metric=arguments.metric,
            limits=limits_of(arguments),
            progress=len(sources) == 1 and not arguments.quiet,
            **parse_settings(model, dict(arguments.settings)),
        )
        ranking = survey(sources, analyse_one, f"model {model}", not arguments.quiet)
        print(ranking.to_json() if arguments.json else f"{printable(ranking.summary())}\n{ranking.table()}")
        if arguments.output:
            ranking.report(arguments.output)

    return as_private_as("source", run)


def width(parser: ArgumentParser) -> Handler:
    """Find how many channels a model needs: train it wide, rank at half time, prune, and train on.

    The output folder receives the narrow weights, the ranking and the plots. After an interruption, the same command
    goes on from the checkpoints there. For several processes, start it as `torchrun ... -m codec width ...`.
    """
    parser.add_argument("model", help="one of `codec models` that is built on codec.adapter")
    parser.add_argument("folder", help="the pictures, in any tree of folders")
    add_output(parser, "the folder to write (default: MODEL-width)")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("-k", "--k", type=positive, metavar="N", help="keep the best N channels")
    help = "keep the fewest channels that recover this share of the drop in error (default: 0.95)"
    choice.add_argument("--coverage", type=float, metavar="X", help=help)
    help = "keep the fewest channels whose mean squared error, for colours from 0 to 1, is at most X"
    choice.add_argument("--error", type=float, metavar="X", help=help)
    help = "train wide as the paper does, without packing the information into few channels"
    parser.add_argument("--plain", action="store_true", help=help)
    help = "rank by the drop in loss (default) or, as the paper does, by the change in the output"
    parser.add_argument("--game", choices=("loss", "output"), default="loss", help=help)
    parser.add_argument("--steps", type=positive, metavar="N", help="batches in both halves (default: the model's own)")
    add_start(parser, "wide weights to start from (default: random)")
    parser.add_argument("--samples", type=positive, default=128, metavar="N", help="crops to rank on (default: 128)")
    parser.add_argument("--seed", type=int, default=0, help="of the batches and any random weights (default: 0)")
    add_settings(parser)
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")

    def run(arguments: Namespace) -> None:
        from codec.adapter import Autoencoder
        from codec.networks.width import WIDTH_FILES, find_width
        from codec.pictures.folders import find_pictures
        from codec.registry import model_class
        from codec.training import processes
        from codec.training.run import seed_torch

        kind, output = model_class(arguments.model), Path(arguments.output or f"{arguments.model}-width")
        if not issubclass(kind, Autoencoder):
            raise CodecError(f"the model {arguments.model!r} cannot be pruned: it is not built on codec.adapter")
        _check_folder(output, (_WEIGHTS, *WIDTH_FILES), arguments.overwrite)
        seed_torch(arguments.seed)
        start = Path(arguments.start) if arguments.start else None
        if "tier" in (settings := dict(arguments.settings)):
            raise CodecError("the channels are ranked freely here, so there are no tiers; set them with `codec train`")
        with processes.joined() as device:
            trainee = kind.trainee(find_pictures(arguments.folder), start, settings | {"tier": "0"})
            trainee.network.to(device)
            find = partial(
                find_width, trainee.encoder, trainee.decoder, trainee.draw, baseline=0.0
            )  # as in a cut stream
            rehearsal = find(steps=2, k=1, batch_size=2, samples=2, tolerance=0.5, progress=False)
            trainee.export_pair(rehearsal.encoder, rehearsal.decoder, 1)  # refuse now if the result could not be saved
            result = find(
                steps=arguments.steps or trainee.default_steps,
                k=arguments.k,
                coverage=arguments.coverage,
                error=arguments.error,
                concentrate=not arguments.plain,
                game=arguments.game,
                batch_size=trainee.batch_size,
                learning_rate=trainee.learning_rate,
                samples=arguments.samples,
                seed=arguments.seed,
                folder=output,
                progress=not arguments.quiet,
            )
            if not processes.is_leader():
                return
        weights = trainee.export_pair(result.encoder, result.decoder, result.k)
        write_atomically(output / _WEIGHTS, weights, overwrite=arguments.overwrite)
        print(result.ranking.summary())
        tell(f"{output / _WEIGHTS}: {result.k} channels, which recovered {result.ranking.recovered[result.k]:.1%}")

    return as_private_as("folder", run)


def _check_folder(folder: Path, names: Iterable[str], overwrite: bool) -> None:
    """The work takes minutes, so refuse before it."""
    if folder.exists() and not folder.is_dir():
        raise CodecError(f"{folder} is a file; name a folder with -o")
    for name in names:
        check_free(folder / name, overwrite)
