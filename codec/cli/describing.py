"""The commands `inspect` and `models`."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from math import floor, log10, prod
from typing import Any

from codec import registry, stream
from codec.batch.locations import locate
from codec.cli.options import Handler, add_limits, limits_of
from codec.cli.terminal import printable
from codec.errors import CodecError
from codec.kinds import kind_of
from codec.limits import Limits

_ROUNDING_ERROR = 1e-11


def inspect(parser: ArgumentParser) -> Handler:
    """Verify a stream's checksums and list its channels, without decoding it."""
    parser.add_argument("source", help="a stream, an fsspec URL, or - for standard input")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_limits(parser)

    def run(arguments: Namespace) -> None:
        limits = limits_of(arguments)
        with locate(arguments.source).open() as file:
            facts = _facts(stream.inspect(file, limits=limits), limits)
        print(json.dumps(facts, indent=2) if arguments.json else "\n".join(map(printable, _report(facts))))

    return run


def _facts(info: stream.StreamInfo, limits: Limits) -> dict[str, Any]:
    header, picture = info.header, None
    if metadata := kind_of(header).metadata(header, limits):
        sizes = {name: len(getattr(metadata, name)) for name in ("profile", "exif", "xmp")}
        picture = {"mode": metadata.mode_of(info.shape[2]), "depth": header.depth, "metadata": sizes}
    return {
        "model": info.model,
        "fingerprint": header.fingerprint.hex(),
        "shape": info.shape,
        "picture": picture,
        "size": info.size,
        "header_size": info.header_size,
        "k": info.k,
        "model_channels": header.channels,
        "partial": info.partial,
        "channels": [asdict(channel) for channel in info.channels],
    }


def _report(facts: dict[str, Any]) -> list[str]:
    shape, picture = facts["shape"], facts["picture"]
    rows = {"model": facts["model"] + (f", weights {facts['fingerprint']}" if facts["fingerprint"] else "")}
    if picture:
        rows["picture"] = f"{shape[1]}x{shape[0]} {picture['mode']}, {picture['depth']} bits"
        kept = ", ".join(f"{name} ({size:,} bytes)" for name, size in picture["metadata"].items() if size)
        rows["metadata"] = kept or "none"
    else:
        rows["shape"] = " x ".join(map(str, shape))
    bpp = 8 * facts["size"] / prod(shape[:2])
    rows["size"] = f"{facts['size']:,} bytes, {bpp:.3f} bits a pixel; the header is {facts['header_size']:,} bytes"
    rows["channels"] = f"{facts['k']} of {facts['model_channels']}"
    if facts["partial"]:
        rows["channels"] += ", and a partial frame, which cannot be verified"
    lines = [f"{name:<9} {value}" for name, value in rows.items()]
    return [*lines, "", *_table(facts)]


def _table(facts: dict[str, Any]) -> list[str]:
    lines = ["  k  channel       bytes      cut at     share  cumulative"]
    end, total = facts["header_size"], 0.0
    for k, channel in enumerate(facts["channels"], 1):
        end, total = end + channel["size"], total + channel["share"]
        share = _percent(channel["share"], _decimals_for_two_digits(channel["share"]))
        # In a whole stream, the last channels' small shares say closely how much the others hold.
        cumulative = _percent(total, int(total >= 0.99 and len(facts["channels"]) == facts["model_channels"]))
        row = f"{k:3} {channel['id']:8} {channel['size']:11,} {end:11,} {share:>9} {cumulative:>11}"
        lines.append(row if channel["verified"] else f"{row}  partial")
    return [*lines, "", "A stream stores each share only roughly, so these figures are short and rounded down."]


def _decimals_for_two_digits(share: float) -> int:
    return max(0, 1 - floor(log10(100 * share))) if share > _ROUNDING_ERROR else 0


def _percent(share: float, decimals: int) -> str:
    """Rounded down, so that printed shares never add up to more than the whole."""
    return f"{floor((share + _ROUNDING_ERROR) * 10 ** (decimals + 2)) / 10**decimals:.{decimals}f}%"


def models(parser: ArgumentParser) -> Handler:
    """List the installed models, with their settings."""

    def run(arguments: Namespace) -> None:
        names = registry.models()
        for name in names:
            try:
                model = registry.model_class(name)
                summary = (model.__doc__ or "").strip().partition("\n")[0]
                summary += f" Settings: {', '.join(model.settings)}." if model.settings else ""
            except CodecError as error:
                summary = f"unavailable: {error}"
            print(printable(f"{name:<{max(map(len, names))}}  {summary}"))

    return run
