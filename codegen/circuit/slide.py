"""Puts a sliding window on a chain."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...hdl.stream import Storage
from ...hdl.window import SHALLOW, Pad, Taps, Window
from .chain import Chain, Target
from .parts import Family, Parts, counter
from .stage import Stage, Stream

JUNK = -1
Size = tuple[int, int]


def window_order(stream: Stream, taps: int) -> np.ndarray:
    """For each element of a window, `tap × channels + channel`, or JUNK.

    Each beat has one group of channels for all taps, tap by tap.
    """
    elements = np.arange(taps * stream.length).reshape(taps, 1, -1)
    one_pixel = replace(stream, lanes=min(stream.lanes, stream.length))
    order = one_pixel.tile(elements, JUNK).transpose(1, 0, 2).ravel()
    return order[: np.flatnonzero(order != JUNK)[-1] + 1]


def slide(
    chain: Chain,
    target: Target,
    image: Size,
    offsets: np.ndarray,
    stride: Size,
    outputs: Size,
    fill: int,
) -> Iterator[Chain]:
    """Ways to turn pixels into windows, in `window_order`. `offsets` is [tap, channel, 2]."""
    if len(offsets) == 1 and not offsets.any() and stride == (1, 1) and outputs == image:
        yield chain
        return
    stream = chain.stream
    # The pixels of a beat count as one wide pixel, in which each tap is a fixed lane.
    common = math.gcd(stream.pixels, stride[1])
    abreast = min(stream.pixels // common, outputs[1])
    strides = stride[0], stride[1] // common
    anchors = outputs[0], -(-outputs[1] // abreast)
    frame = image[0], image[1] // stream.pixels
    padded = (
        max(frame[0], (anchors[0] - 1) * strides[0] + 1),
        max(frame[1], (anchors[1] - 1) * strides[1] + 1),
    )
    if padded != frame:
        chain = _pad(chain, frame, padded, fill)
    taps = Taps(padded, stream.lanes, _picks(stream, offsets, abreast, stride[1]), strides, anchors)

    length = len(window_order(stream, len(offsets)))
    # A row's last beat may have more pixels than the row has left.
    ragged = outputs[1] % abreast != 0
    records = outputs[0] if ragged else math.prod(outputs)
    output = Stream(
        stream.element, records, length * math.prod(outputs) // records, taps.picks.shape[1]
    )
    longest = max((stop - start for start, stop, _ in taps.segments), default=0)
    # A blank pixel would hold up the next image if that were merely arriving at its usual pace.
    patience = -(-target.cycles // chain.stream.beats)
    for storage in target.storages(longest if longest > SHALLOW else 0, "distributed"):
        stage = Stage(
            role="window",
            build=partial(Window, stream.element, taps, fill, storage, patience),
            output=output,
            beats_in=chain.stream.beats,
            sources=partial(_sources, taps),
            latency=1,
            parts=_parts(taps, stream.element.width, storage, target.family),
            flushes_after=patience if taps.lead else 0,
        )
        slid = chain.then(stage)
        if ragged:
            whole = next(n for n in range(abreast, outputs[1] + 1) if outputs[1] % n == 0)
            slid = slid.to(whole * length).viewed_as(math.prod(outputs), length)
        yield slid


def _picks(stream: Stream, offsets: np.ndarray, abreast: int, stride: int) -> np.ndarray:
    one_pixel = replace(stream, lanes=min(stream.lanes, stream.length))
    down, right = one_pixel.tile(offsets.transpose(2, 0, 1)[:, :, None].astype(np.int64))
    # Axes: pixel of the output beat, tap, group, lane.
    beyond, pixel = np.divmod(
        right + stride * np.arange(abreast).reshape(-1, 1, 1, 1), stream.pixels
    )
    lane = pixel * one_pixel.lanes + np.arange(one_pixel.lanes)
    picks = np.stack(np.broadcast_arrays(down, beyond, lane), axis=-1)
    return picks.transpose(2, 0, 1, 3, 4).reshape(stream.groups, -1, 3)


def _sources(taps: Taps) -> np.ndarray:
    rows, columns = (np.arange(n) * step for n, step in zip(taps.outputs, taps.stride, strict=True))
    newest = np.add.outer(rows * taps.image[1], columns) + taps.lead
    return np.add.outer(newest * taps.groups, np.arange(taps.groups)).ravel()


def _parts(taps: Taps, bits: int, storage: Storage, family: Family) -> Parts:
    parts = counter(taps.groups) + counter(taps.image[0]) * 2 + counter(taps.image[1]) * 2
    parts += counter(math.prod(taps.image) if taps.lead else 1) * 1.5
    for start, stop, lanes in taps.segments:
        kind = storage if stop - start > SHALLOW else "distributed"
        parts += family.delay_line(len(lanes) * bits, stop - start, kind)
    choices = int(np.count_nonzero(np.diff(np.sort(taps.delays, axis=0), axis=0)))
    lanes = taps.picks.shape[1]
    return parts + Parts(mux=choices * bits, ff=lanes * bits, control=len(taps.segments) + choices)


def _pad(chain: Chain, frame: Size, padded: Size, fill: int) -> Chain:
    before = chain.stream
    after = replace(before, records=math.prod(padded) * before.pixels)
    image, larger = ((rows, columns * before.groups) for rows, columns in (frame, padded))

    def sources() -> np.ndarray:
        row, beat = np.indices(larger)
        return np.cumsum((row < image[0]) & (beat < image[1])) - 1

    build = partial(Pad, before.layout, image, larger, fill)
    parts = (counter(larger[0]) + counter(larger[1])) * 2 + Parts(mux=before.width)
    return chain.then(Stage("pad", build, after, before.beats, sources, 0, parts))
