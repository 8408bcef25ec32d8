import numpy as np
import pytest
from harness import PATTERNS, drive

from shiftloom.hdl.gearbox import Gearbox


@pytest.mark.parametrize(
    ("lanes_in", "lanes_out"),
    [(1, 1), (16, 1), (16, 3), (16, 6), (16, 12), (4, 4), (4, 7), (2, 9), (4, 12), (1, 3)],
)
def test_order_is_kept_and_the_narrower_side_never_waits(lanes_in, lanes_out):
    elements = np.random.default_rng(0).integers(0, 32, 3 * lanes_in * lanes_out)
    expected = elements.reshape(-1, lanes_out).tolist()
    for gaps, stalls in PATTERNS:
        gearbox, words = Gearbox(5, lanes_in, lanes_out), elements.reshape(-1, lanes_in)
        out = drive(gearbox, words, len(expected), gaps=gaps, stalls=stalls, drain=5)
        assert out.beats == expected
        if not gaps and not stalls:
            assert out.cycles[-1] == max(len(words), len(expected)) + 1
