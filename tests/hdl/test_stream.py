import gc

import numpy as np
import pytest
from amaranth.hdl import unsigned
from amaranth.lib.data import ArrayLayout
from harness import PATTERNS, drive

from shiftloom.hdl.repack import Join, Narrow, Repeat, Widen
from shiftloom.hdl.stream import Fifo, Fork, Register, Skid

BYTE = unsigned(8)
BUFFERS = {
    "register": (lambda: Register(8), 2),
    "skid": (lambda: Skid(8), 1),
    "fifo of 2": (lambda: Fifo(8, 2), 1),
    "fifo of 5": (lambda: Fifo(8, 5), 1),
}
every_pattern = pytest.mark.parametrize(("gaps", "stalls"), PATTERNS)


@every_pattern
@pytest.mark.parametrize("kind", BUFFERS)
def test_buffers_keep_order_and_rate(kind, gaps, stalls):
    make, interval = BUFFERS[kind]
    got = drive(make(), list(range(40)), 40, gaps=gaps, stalls=stalls)
    assert got.beats == list(range(40))
    if not gaps and not stalls:
        assert set(np.diff(got.cycles)) == {interval}


@every_pattern
def test_fork_gives_every_beat_to_every_output(gaps, stalls):
    outputs = drive(Fork(8, 3), list(range(30)), 30, gaps=gaps, stalls=stalls)
    assert [output.beats for output in outputs] == [list(range(30))] * 3


def beats_of(records, lanes):
    padded = np.pad(records, ((0, 0), (0, -records.shape[1] % lanes)))
    return padded.reshape(-1, lanes)


@every_pattern
@pytest.mark.parametrize(
    ("narrow", "wide", "length"), [(2, 6, 12), (2, 4, 11), (3, 11, 11), (1, 2, 3)]
)
def test_width_converters_keep_records_whole(narrow, wide, length, gaps, stalls):
    records = np.arange(1, 4 * length + 1).reshape(4, length)
    for kind, before, after in ((Widen, narrow, wide), (Narrow, wide, narrow)):
        dut, count = kind(BYTE, before, after, length), len(beats_of(records, after))
        got = drive(dut, beats_of(records, before), count, gaps=gaps, stalls=stalls)
        np.testing.assert_array_equal(np.reshape(got.beats, (4, -1))[:, :length], records)


@every_pattern
def test_repeat(gaps, stalls):
    got = drive(Repeat(ArrayLayout(BYTE, 1), 3, abreast=2), [[7], [9]], 6, gaps=gaps, stalls=stalls)
    assert got.beats == [[7, 7]] * 3 + [[9, 9]] * 3


@every_pattern
def test_join_picks_lanes_from_beats_in_step(gaps, stalls):
    dut = Join([ArrayLayout(BYTE, 2), ArrayLayout(BYTE, 1)], BYTE, [2, 0, 0])
    feeds = [[[n, 99] for n in range(9)], [[50 + n] for n in range(9)]]
    got = drive(dut, feeds, 9, gaps=gaps, stalls=stalls)
    assert got.beats == [[50 + n, n, n] for n in range(9)]


@pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")
def test_widths_that_do_not_nest_are_refused():
    with pytest.raises(ValueError, match="5 lanes"):
        Widen(BYTE, 2, 5, 10)
    gc.collect()  # while the half-made component's warning is still ignored
