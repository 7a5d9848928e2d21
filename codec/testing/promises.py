"""What every model promises. A function's name is its promise, as a failure reports it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from codec.encoding import encode
from codec.errors import CodecError
from codec.kinds import kind_of
from codec.limits import DEFAULT_LIMITS
from codec.pictures.reading import read_picture
from codec.pictures.resizing import reduced
from codec.shapley.precedence import PartialOrder
from codec.stream import inspect, truncate
from codec.testing.trial import Babbler, Player, Recorder, Trial, require, traverse

_CUTS = 12
_REDUCE = 4
_NEARER = 0.6  # than the reduction of a picture that is moved by half a cell


def each_channel_has_a_value_and_a_size(trial: Trial) -> None:
    ranked = trial.ranked
    require(min(ranked.sizes) >= 0, "a size is negative")
    PartialOrder(len(ranked.values), ranked.latents.precedence)


def both_sides_make_the_same_traversal(trial: Trial) -> None:
    _replay(trial, trial.ranked.order)


def a_stream_decodes_to_what_was_encoded(trial: Trial) -> None:
    expected = traverse(trial.unsent(), trial.ranked.order, Recorder()).synthesise()
    require(trial.same(_decoded(trial, trial.stream), expected), "the decoder's data differs from the encoder's")


def an_exact_model_gives_back_every_sample(trial: Trial) -> None:
    if trial.receiver.exact:
        given = read_picture(trial.source, frame=trial.settings.get("frame"), exact=True).pixels
        require(_decoded(trial, trial.stream).tobytes() == given.tobytes(), "the whole stream gives other samples")


def a_box_is_that_part_of_the_whole(trial: Trial) -> None:
    header = trial.ranked.header
    for k in (-(-header.channels // 2), None) if kind_of(header).is_picture else ():
        whole, (height, width) = _viewed(trial, k=k), header.shape[:2]
        for left, top, right, bottom in ((width // 3, height // 5, width, height), (0, 0, 1 + width // 2, 1)):
            part = _viewed(trial, k=k, box=(left, top, right, bottom))
            require(part.dtype == whole.dtype and trial.same(part, whole[top:bottom, left:right]), "they differ")


def a_reduced_picture_looks_like_the_whole(trial: Trial) -> None:
    """A model may use a better filter than the mean of each cell, but must centre it on the same place."""
    header = trial.ranked.header
    if (metadata := kind_of(header).metadata(header, DEFAULT_LIMITS)) is None:
        return
    whole, small = _viewed(trial), _viewed(trial, reduce=_REDUCE)
    moved = np.pad(whole, [(_REDUCE // 2, 0), (_REDUCE // 2, 0), (0, 0)], "edge")[: len(whole), : whole.shape[1]]
    wanted, wrong = (reduced(picture, _REDUCE, metadata.has_alpha(whole.shape[2])) for picture in (whole, moved))
    given = small.shape, str(small.dtype)
    require(given == (wanted.shape, str(wanted.dtype)), f"it is {given}, not {wanted.shape, str(wanted.dtype)}")
    with np.errstate(all="ignore"):
        ours, theirs = (np.ma.masked_invalid(abs(other - wanted.astype(float))).filled(0) for other in (small, wrong))
    require(trial.same(small, wanted) or ours.mean() <= _NEARER * theirs.mean(), "it is shifted, or of another picture")


def any_order_that_keeps_the_precedence_decodes(trial: Trial) -> None:
    orders = PartialOrder(len(trial.ranked.values), trial.ranked.latents.precedence)
    order = orders.draw(1, np.random.default_rng(0))[0, 0].argsort().tolist()
    _replay(trial, order[: max(1, 3 * len(order) // 4)])


def copies_are_independent(trial: Trial) -> None:
    order, recorder = trial.ranked.order, Recorder()
    half = len(order) // 2
    sender = traverse(trial.unsent(), order[:half], recorder)
    receiver = traverse(trial.blank(), order[:half], Player(recorder))
    before, rest = receiver.synthesise(), Recorder()
    traverse(sender.copy(), order[half:], rest)
    traverse(receiver.copy(), order[half:], Player(rest))
    for side in (sender, receiver):
        require(trial.same(side.synthesise(), before), "coding into a copy changed the original")
    traverse(receiver, order[half:], Player(rest))


def revealing_a_channel_is_as_good_as_coding_it(trial: Trial) -> None:
    channels, revealed = trial.ranked.order[: -(-len(trial.ranked.order) // 2)], trial.unsent()
    for channel in channels:
        revealed.reveal(channel)
    coded = traverse(trial.unsent(), channels, Recorder())
    require(trial.same(revealed.synthesise(), coded.synthesise()), "the two give different data")


def every_cut_after_the_header_decodes(trial: Trial) -> None:
    stream, arriving, fed = trial.stream, trial.decoder(), 0
    for size in np.linspace(inspect(stream).header_size, len(stream), _CUTS).astype(int):
        arriving.feed(stream[fed:size])
        fed = size
        require(trial.same(arriving.data(), _decoded(trial, stream[:size])), "it matters how the bytes arrived")


def the_channels_improve_the_data(trial: Trial) -> None:
    if psnr := trial.ranked.psnr:
        none, every = psnr(trial.blank().synthesise()), psnr(_decoded(trial, trial.stream))
        require(every > none or every == np.inf, f"all channels give {every:.1f} dB, and none {none:.1f} dB")


def one_source_gives_one_stream_on_any_thread(trial: Trial) -> None:
    with ThreadPoolExecutor(2) as pool:
        streams = list(pool.map(lambda _: encode(trial.source, **trial.options), range(2)))
    require(streams == [trial.stream] * 2, "encoding again gave other bytes")


def k_only_cuts_the_stream(trial: Trial) -> None:
    if not trial.receiver.fitted:
        require(encode(trial.source, k=1, **trial.options) == truncate(trial.stream, k=1), "k changed the first bytes")


def a_hostile_stream_raises_only_codec_errors(trial: Trial) -> None:
    header = trial.ranked.header
    changes: list[dict[str, Any]] = [
        {},
        {"channels": header.channels + 1},
        {"shape": (1,) * len(header.shape)},
        {"side": header.side[: len(header.side) // 2]},
        {"side": b"\xff" * (len(header.side) + 1)},
    ]
    for change in changes:
        hostile = replace(header, **change)
        with suppress(CodecError):
            trial.receiver.decoding_memory(hostile)
            latents = trial.receiver.blank(hostile)
            traverse(latents, PartialOrder(hostile.channels, latents.precedence).valid_order, Babbler()).synthesise()


def _replay(trial: Trial, channels: list[int]) -> None:
    recorder, receiver = Recorder(), trial.blank()
    sender, player = traverse(trial.unsent(), channels, recorder), Player(recorder)
    require(trial.receiver.fingerprint == trial.ranked.header.fingerprint, "the same weights give another fingerprint")
    require(receiver.lanes == sender.lanes, "their lanes differ")
    require({*receiver.precedence} == {*sender.precedence}, "their precedence differs")
    traverse(receiver, channels, player)
    require(not player.waiting, "the decoder asks for fewer symbols than the encoder gave")
    require(trial.same(receiver.synthesise(), sender.synthesise()), "the same symbols give them different data")


def _decoded(trial: Trial, stream: bytes) -> Any:
    decoder, header = trial.decoder(), trial.ranked.header
    decoder.feed(stream)
    data = decoder.data()
    if kind_of(header).is_picture:
        given, wanted = (data.shape, str(data.dtype)), (header.shape, str(np.dtype(header.dtype)))
        require(given == wanted, f"the picture is {given}, not {wanted}")
    return data


def _viewed(trial: Trial, **choices: Any) -> np.ndarray:
    decoder = trial.decoder(**choices)
    decoder.feed(trial.stream)
    return decoder.data()


PROMISES_OF_EVERY_SOURCE = (
    each_channel_has_a_value_and_a_size,
    both_sides_make_the_same_traversal,
    a_stream_decodes_to_what_was_encoded,
    an_exact_model_gives_back_every_sample,
)
PROMISES = (
    *PROMISES_OF_EVERY_SOURCE,
    any_order_that_keeps_the_precedence_decodes,
    copies_are_independent,
    revealing_a_channel_is_as_good_as_coding_it,
    every_cut_after_the_header_decodes,
    the_channels_improve_the_data,
    a_box_is_that_part_of_the_whole,
    a_reduced_picture_looks_like_the_whole,
    one_source_gives_one_stream_on_any_thread,
    k_only_cuts_the_stream,
    a_hostile_stream_raises_only_codec_errors,
)
