"""The commands `inspect` and `models`."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from math import prod
from typing import Any

import codec
from codec.batch.locations import locate
from codec.cli import Handler
from codec.cli.options import add_limits, limits_of
from codec.cli.terminal import printable
from codec.errors import CodecError
from codec.limits import Limits
from codec.pictures.metadata import Metadata
from codec.stream import StreamInfo


def inspect(parser: ArgumentParser) -> Handler:
    """Verify a stream's checksums and list its channels, without decoding it."""
    parser.add_argument("source", help="a stream, an fsspec URL, or - for standard input")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_limits(parser)

    def run(arguments: Namespace) -> None:
        limits = limits_of(arguments)
        with locate(arguments.source).open() as file:
            facts = _facts(codec.inspect(file, limits=limits), limits)
        print(json.dumps(facts, indent=2) if arguments.json else "\n".join(map(printable, _report(facts))))

    return run


def _facts(info: StreamInfo, limits: Limits) -> dict[str, Any]:
    header, picture = info.header, None
    if header.depth:
        metadata = Metadata.unpack(header.metadata, info.shape[2], header.depth, limits)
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
    lines += ["", "  k  channel       bytes      cut at     share  cumulative"]
    end, total = facts["header_size"], 0.0
    for k, channel in enumerate(facts["channels"], 1):
        end, total = end + channel["size"], min(total + channel["share"], 1)
        row = f"{k:3} {channel['id']:8} {channel['size']:11,} {end:11,} {channel['share']:9.4%} {total:11.1%}"
        lines.append(row if channel["verified"] else f"{row}  partial")
    return lines


def models(parser: ArgumentParser) -> Handler:
    """List the installed models, with their settings."""

    def run(arguments: Namespace) -> None:
        from codec.registry import model_class

        names = codec.models()
        for name in names:
            try:
                model = model_class(name)
                summary = (model.__doc__ or "").strip().partition("\n")[0]
                summary += f" Settings: {', '.join(model.settings)}." if model.settings else ""
            except CodecError as error:
                summary = f"unavailable: {error}"
            print(printable(f"{name:<{max(map(len, names))}}  {summary}"))

    return run
