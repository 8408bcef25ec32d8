"""The arithmetic units, each in an engine, against exact Python arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from amaranth.hdl import signed, unsigned
from harness import drive

from shiftloom.hdl.adders import AdderGraph, digit_counts, share_adders
from shiftloom.hdl.datapath import shape_of, signed_digits
from shiftloom.hdl.engine import Engine
from shiftloom.hdl.matvec import MatVec
from shiftloom.hdl.pool import Pool
from shiftloom.hdl.requantize import Requantizer

UINT8, INT8 = (0, 255), (-128, 127)


def run(unit, span, beats, expect, capacity=16, **pattern):
    dut = Engine(shape_of(*span), [span] * np.shape(beats)[1], [unit], capacity)
    return drive(dut, beats, expect, **pattern)


def vectors(span, length):
    """The two extremes, then random ones."""
    random = np.random.default_rng(1).integers(span[0], span[1] + 1, (6, length))
    return np.vstack([np.full(length, span[0]), np.full(length, span[1]), random])


def matrix(outputs, inputs):
    """Neighbouring rows of the most negative and most positive weights, then random ones."""
    weights = np.random.default_rng(2).integers(-128, 128, (outputs, inputs))
    weights[0], weights[1], weights[2], weights[3] = -128, -127, 127, -127
    return weights


@pytest.mark.parametrize("span", [UINT8, INT8])
@pytest.mark.parametrize(
    "arithmetic",
    [
        {"ports": (27, 18), "packed": True, "storage": "block"},
        {"ports": (25, 18), "packed": True},
        {"ports": (6, 5)},
        {"ports": None},
    ],
    ids=["packed in 27", "packed in 25", "cut up", "in logic"],
)
@pytest.mark.parametrize(("folds", "beats"), [(1, 1), (2, 2), (5, 4)])
def test_matvec_is_exact_at_the_extremes(folds, beats, arithmetic, span):
    weights, x = matrix(10, 12), vectors(span, 12)
    if arithmetic["ports"] == (25, 18):
        weights = np.maximum(weights, -127)
    steps = weights.reshape(folds, -1, beats, 12 // beats).transpose(2, 0, 1, 3)
    unit = MatVec(steps.reshape(folds * beats, -1, 12 // beats), span, folds, beats, **arithmetic)
    got = run(unit, span, x.reshape(-1, 12 // beats), len(x) * folds, gaps=0.3, stalls=0.3)
    np.testing.assert_array_equal(np.reshape(got.beats, (-1, 10)), x @ weights.T)


def test_an_engine_keeps_its_stated_latency_and_rate():
    unit = MatVec(matrix(6, 4).reshape(2, 3, 4), UINT8, folds=2, packed=True)
    got = run(unit, UINT8, vectors(UINT8, 4), 16)
    assert got.cycles == list(range(Engine.latency([unit]), Engine.latency([unit]) + 16))


@pytest.mark.parametrize("capacity", [1, 2, 3])
def test_a_small_outlet_loses_nothing(capacity):
    unit, x = Pool(UINT8, lanes=2, operands=1, maximum=False, rounds=2), vectors(UINT8, 8)
    got = run(unit, UINT8, x.reshape(-1, 2), 16, capacity, stalls=0.8)
    np.testing.assert_array_equal(got.beats, x.reshape(-1, 2, 2).sum(axis=1))


@pytest.mark.parametrize("span", [UINT8, INT8])
@pytest.mark.parametrize("steps", [1, 3, 8])
def test_adder_graph_is_exact(steps, span):
    weights, x = matrix(7, 6), vectors(span, 6)
    weights[4] = 0
    got = run(AdderGraph(weights, shape_of(*span), steps), span, x, len(x), stalls=0.3)
    np.testing.assert_array_equal(got.beats, (x - span[0]) @ weights.T)


def test_sharing_saves_a_third_of_the_adders():
    weights = np.random.default_rng(0).normal(0, 40, (32, 32)).astype(int)
    adders, rows = share_adders(weights)
    assert len(adders) + sum(len(row) - 1 for row in rows) < 0.6 * digit_counts(weights).sum()


def test_digit_counts():
    numbers = np.arange(-300, 300)
    assert digit_counts(numbers).tolist() == [len(signed_digits(n)) for n in numbers.tolist()]


@pytest.mark.parametrize("ports", [(18, 18), None])
@pytest.mark.parametrize(
    ("element", "zero_point", "low", "high"),
    [
        (signed(5), 0, -16, 15),
        (signed(5), -3, -3, 9),
        (unsigned(5), 7, 0, 31),
        (unsigned(9), 100, 0, 511),
    ],
)
def test_requantizer_rounds_half_to_even_then_saturates(element, zero_point, low, high, ports):
    multipliers = np.array([[[4, 1, -2, 45, 3], [4, 8, -4, -7, 3]]])
    offset = np.array([[0, 5, -4, 1, 0], [4, 0, 0, -9, 0]])
    x = np.repeat(np.arange(-64, 64), 10).reshape(-1, 2, 5)
    unit = Requantizer(multipliers, offset, 3, zero_point, low, high, element, 7, ports)
    got = run(unit, (-64, 63), x.reshape(-1, 5), 2 * len(x), gaps=0.2)
    rounded = [round(Fraction(int(total), 8)) for total in (x * multipliers + offset).ravel()]
    np.testing.assert_array_equal(
        np.ravel(got.beats), np.clip(np.add(rounded, zero_point), low, high)
    )


@pytest.mark.parametrize("maximum", [False, True])
@pytest.mark.parametrize("groups", [1, 2, 6])
def test_pooling_64_extreme_values(groups, maximum):
    x = vectors(INT8, 64 * groups)[:3].reshape(3, 32, groups, 2)
    unit = Pool(INT8, lanes=1, operands=2, maximum=maximum, groups=groups, rounds=32)
    got = run(unit, INT8, x.reshape(-1, 2), 3 * groups, gaps=0.2, stalls=0.5)
    expected = x.max(axis=(1, 3)) if maximum else x.sum(axis=(1, 3))
    np.testing.assert_array_equal(np.ravel(got.beats), expected.ravel())
