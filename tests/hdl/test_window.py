import numpy as np
import pytest
from amaranth.hdl import unsigned
from harness import drive
from numpy.lib.stride_tricks import sliding_window_view

from shiftloom.hdl.window import Taps, Window

HEIGHT, WIDTH, FILL = 7, 8, 200


def window(kernel, stride, pad, groups, storage="auto"):
    picks = [(y - pad, x - pad, 0) for y in range(kernel[0]) for x in range(kernel[1])]
    outputs = tuple(
        (n + 2 * pad - k) // stride + 1 for n, k in zip((HEIGHT, WIDTH), kernel, strict=True)
    )
    taps = Taps((HEIGHT, WIDTH), 1, np.array([picks] * groups), (stride, stride), outputs)
    return Window(unsigned(8), taps, FILL, storage)


@pytest.mark.parametrize(("gaps", "stalls"), [(0, 0), (0.4, 0.5), (15 / 16, 0)])
@pytest.mark.parametrize(
    ("kernel", "stride", "pad", "groups"),
    [((1, 1), 2, 0, 1), ((3, 3), 2, 1, 2), ((2, 2), 3, 0, 1), ((7, 8), 1, 0, 1), ((3, 3), 1, 1, 6)],
)
def test_windows_equal_numpys(kernel, stride, pad, groups, gaps, stalls):
    images = np.random.default_rng(0).integers(0, 100, (2, HEIGHT, WIDTH, groups))
    padded = np.pad(images, ((0, 0), (pad, pad), (pad, pad), (0, 0)), constant_values=FILL)
    views = sliding_window_view(padded, kernel, axis=(1, 2))[:, ::stride, ::stride]
    expected = views.reshape(-1, kernel[0] * kernel[1])
    dut = window(kernel, stride, pad, groups, "block")
    got = drive(dut, images.reshape(-1, 1), len(expected), gaps=gaps, stalls=stalls, drain=400)
    np.testing.assert_array_equal(got.beats, expected)


def test_images_follow_one_another_with_no_bubble():
    beats = 3 * HEIGHT * WIDTH
    got = drive(window((3, 3), 1, 1, 1), [[1]] * beats, beats)
    # The one pause is the wait for a fourth image.
    assert got.cycles[0] == WIDTH + 2
    assert np.flatnonzero(np.diff(got.cycles) > 1).tolist() == [beats - WIDTH - 2]


def test_a_shifted_channel_is_delayed_only_as_far_as_it_needs():
    picks = np.array([[(-1, 0, 0), (0, 0, 1), (1, 0, 2)]])
    taps = Taps((HEIGHT, WIDTH), 3, picks, (1, 1), (HEIGHT, WIDTH))
    assert taps.segments == [(0, WIDTH, [0, 1]), (WIDTH, 2 * WIDTH, [0])]
