"""Builds kernels into their packages, ahead of use: `python -m codec.compiled.building PACKAGE...`."""

from argparse import ArgumentParser
from collections.abc import Sequence
from itertools import product

from codec.compiled.library import Library
from codec.compiled.processors import PROCESSORS, Processor, host_processor, host_triple
from codec.support.threads import parallel_map


def build(packages: Sequence[str], processors: Sequence[Processor]) -> None:
    """Machine code for those of the processors that have this machine's architecture, and bitcode for the others."""
    libraries = [Library(package, building=True) for package in packages]
    for library in libraries:
        for path in library.folder.glob("*"):
            if not path.name.startswith(library.prefix):
                path.unlink()
    native = [processor for processor in processors if host_triple().startswith(processor.architecture)]
    parallel_map(Library.portable, libraries)
    parallel_map(lambda pair: Library.optimised(*pair), product(libraries, processors))
    parallel_map(lambda pair: Library.machine_code(*pair), product(libraries, native))


if __name__ == "__main__":
    parser = ArgumentParser("python -m codec.compiled.building", description="Build kernels into their packages.")
    parser.add_argument("packages", nargs="+", metavar="PACKAGE", help="a package whose modules define kernels")
    parser.add_argument("--here", action="store_true", help="only for this machine's processor")
    arguments = parser.parse_args()
    build(arguments.packages, [host_processor()] if arguments.here else PROCESSORS)
