"""Buffer sizes, from a schedule that says in which cycle every beat of an image moves.

The schedule repeats every `period` cycles, and each buffer gets what that schedule fills it with.
Stages wait only for data and for room, so the hardware, which moves a beat as soon as it can, is
never behind the schedule; and a stall can delay it but never leave it stuck.
"""

import functools
import operator
from dataclasses import dataclass

import numpy as np

from ..circuit.stage import Elastic
from .netlist import Cell, Netlist


@dataclass(frozen=True)
class Timing:
    capacities: dict[Cell, int]  # of every elastic cell
    latency: int  # from a lone image's first beat in to its last beat out


def schedule(netlist: Netlist, period: int) -> Timing:
    """Put buffers wherever a beat has to wait, and size them all."""
    guards = _guard_flushes(netlist)
    pace = _Pace(netlist, period)
    source, *cells = netlist.cells
    gaps = pace.outputs[source]
    departs = {source: _before(gaps) * period // gaps.sum()}
    accepts, starts = {}, {}

    def place(cell: Cell) -> None:
        while True:
            arrivals = [departs[source] for source in cell.inputs]
            accepts[cell] = _accept(
                functools.reduce(np.maximum, arrivals), pace.inputs[cell], period
            )
            waiting = [
                port
                for port, source in enumerate(cell.inputs)
                if not isinstance(source.stage, Elastic) and (accepts[cell] > arrivals[port]).any()
            ]
            if not waiting:
                break
            for port in waiting:
                buffer = netlist.buffer_input(cell, port)
                pace.add(buffer)
                place(buffer)
        beats, offsets = pace.releases[cell]
        image, beat = np.divmod(beats, len(accepts[cell]))
        starts[cell] = accepts[cell][beat] + image * period + offsets
        departs[cell] = starts[cell] + cell.stage.latency

    for cell in cells:
        place(cell)

    capacities = {}
    for cell in netlist.cells:
        if isinstance(cell.stage, Elastic):
            taken = accepts[cell.readers[0]] if cell.readers else departs[cell]
            held = np.arange(1, len(taken) + 1) - _count(taken, starts[cell] - 1, period)
            capacities[cell] = int(held.max())
    for guard, meeting in guards:
        ahead = _count(starts[guard], accepts[meeting][-1:], period)[0] - len(starts[guard])
        capacities[guard] = max(capacities[guard], int(ahead))
    return Timing(capacities, _latency(netlist, pace))


class _Pace:
    """For each cell, the cycles that must follow each beat in and out so that none waits behind it.

    Slowing a converter to its reader's pace moves the waiting upstream, where beats are narrower
    and a buffer already stands.
    """

    def __init__(self, netlist: Netlist, period: int) -> None:
        self._period = period
        self.inputs: dict[Cell, np.ndarray] = {}
        self.outputs: dict[Cell, np.ndarray] = {}
        # The input beat that releases each output beat, and how many cycles after it is taken.
        self.releases: dict[Cell, tuple[np.ndarray, np.ndarray]] = {}
        for cell in reversed(netlist.cells):
            self.add(cell)

    def add(self, cell: Cell) -> None:
        stage, sources = cell.stage, cell.stage.sources()
        if isinstance(stage, Elastic):
            self.inputs[cell] = np.full(stage.beats_in, stage.interval)
            self.releases[cell] = np.divmod(sources, stage.interval)
            return
        unpaced = np.ones(len(sources), np.int64)
        wanted = functools.reduce(np.maximum, (self.inputs[r] for r in cell.readers), unpaced)
        releasing, firsts, counts = np.unique(sources, return_index=True, return_counts=True)
        for gaps in (wanted, unpaced):
            self.outputs[cell] = gaps
            self.inputs[cell] = _spread(np.add.reduceat(gaps, firsts), releasing, stage.beats_in)
            if self.inputs[cell].sum() <= self._period:
                break
        elapsed = _before(self.outputs[cell])
        self.releases[cell] = sources, elapsed - np.repeat(elapsed[firsts], counts)


def _spread(totals: np.ndarray, marks: np.ndarray, beats: int) -> np.ndarray:
    """Gaps after each of `beats` beats, so that `totals[n]` cycles pass from mark n to the next."""
    lengths = np.diff(marks, append=marks[0] + beats)
    total, length = np.repeat(totals, lengths), np.repeat(lengths, lengths)
    position = np.arange(beats) - np.repeat(marks - marks[0], lengths)
    gaps = (position + 1) * total // length - position * total // length
    return np.roll(np.maximum(gaps, 1), marks[0])


def _before(gaps: np.ndarray) -> np.ndarray:
    return np.cumsum(gaps) - gaps


def _accept(arrivals: np.ndarray, gaps: np.ndarray, period: int | None) -> np.ndarray:
    """When beats are taken. With a period, the image before may still be holding this one up."""
    slack = np.maximum.accumulate(arrivals - _before(gaps))
    if period is not None:
        slack = np.maximum(slack, slack[-1] + gaps.sum() - period)
    return slack + _before(gaps)


def _count(events: np.ndarray, until: np.ndarray, period: int) -> np.ndarray:
    """How many of the repeating `events` have happened by each time, from image 0's first on."""
    images = (until - events[0]) // period
    return images * len(events) + np.searchsorted(events, until - images * period, side="right")


def _latency(netlist: Netlist, pace: _Pace) -> int:
    source, *cells = netlist.cells
    departs = {source: _before(pace.outputs[source])}
    for cell in cells:
        gaps, (beats, offsets) = pace.inputs[cell], pace.releases[cell]
        accepts = _accept(
            functools.reduce(np.maximum, map(departs.__getitem__, cell.inputs)), gaps, None
        )
        flush = accepts[-1] + max(gaps[-1], cell.stage.flushes_after + 1) + _before(gaps)
        departs[cell] = np.concatenate([accepts, flush])[beats] + offsets + cell.stage.latency
    return int(departs[cells[-1]][-1]) + 1


def _guard_flushes(netlist: Netlist) -> list[tuple[Cell, Cell]]:
    """Buffer the branches of forks where more than one has a window that flushes itself.

    One window may have begun to flush, and takes no input until its last outputs are gone, while
    its sibling has begun the next image, and needs more of it to give its own last outputs. The
    buffers let the fork run that far. Returns each with the cell where the branches meet.
    """
    cells = list(netlist.cells)
    # Sets of cells, as bits: all that follow a cell, and those on every path from it.
    follows: dict[Cell, int] = {}
    always: dict[Cell, int] = {}
    for index, cell in reversed(list(enumerate(cells))):
        follows[cell] = functools.reduce(
            operator.or_, map(follows.__getitem__, cell.readers), 1 << index
        )
        common = functools.reduce(operator.and_, map(always.__getitem__, cell.readers), -1)
        always[cell] = (common if cell.readers else 0) | 1 << index
    flushing = sum(1 << index for index, cell in enumerate(cells) if cell.stage.flushes_after)

    guards = []
    for index, fork in enumerate(cells):
        if len(fork.readers) > 1:
            later = always[fork] ^ 1 << index
            meeting = cells[(later & -later).bit_length() - 1]
            risky = [r for r in fork.readers if follows[r] & ~follows[meeting] & flushing]
            if len(risky) > 1:
                guards += [(netlist.buffer_input(r, r.inputs.index(fork)), meeting) for r in risky]
    return guards
