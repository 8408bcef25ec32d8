"""Planned pipelines equal the reference, keep their rate, and never hang."""

import numpy as np
import pytest
from integer_graphs import Builder, run_pipeline

from shiftloom.codegen.plan import Device, plan

SAME = {"kernel": (3, 3), "pads": (1, 1, 1, 1)}
NO_MULTIPLIERS = Device("logic", "ecp5", lut=10**6, ff=10**6, dsp=0, bram=4)
FEW_LUTS = Device("blocks", "xc7", lut=10**4, ff=10**6, dsp=10**4, bram=10**5)


def shift_block(b):
    mixed = b.conv(b.shift(b.conv("x", 5)), 3)
    return b.dense(b.pool(b.add(mixed, "x"), (6, 8), maximum=False), 4)


def strided_block(b):
    mixed = b.conv(b.shift(b.conv("x", 7), stride=(2, 2)), 5)
    return b.dense(b.add(mixed, b.conv("x", 5, stride=(2, 2))), 2)


def residual(b):
    return b.pool(b.add("x", b.conv(b.conv("x", 2, **SAME), 3, **SAME)), (6, 8), maximum=True)


def inception(b):
    near = b.pool("x", maximum=True, stride=(2, 2), **SAME)
    far = b.conv(b.shift(b.shift("x", reach=2)), 2, stride=(2, 2), **SAME)
    return b.dense(b.concat(near, far, b.select(near, [2, 0])), 2)


def squeeze_excite(b):
    gate = b.lookup(b.conv(b.pool("x", (6, 8), maximum=False), 3), per_channel=True)
    spatial = b.multiply(b.multiply("x", gate), b.lookup(b.conv("x", 1), per_channel=False))
    return b.pool(b.add(spatial, b.pool("x", (6, 1), maximum=True)), (6, 8), maximum=False)


def grouped(b):
    depthwise = b.conv("x", 6, groups=3, kernel=(2, 3), dilation=(2, 1), pads=(0, 0, 1, 1))
    pooled = b.pool(b.conv(depthwise, 4, groups=2), (2, 2), maximum=False, stride=(3, 3))
    return b.reshape(pooled, (1, 1, 16))


def overpadded(b):
    twice = b.add("x", "x")
    return b.dense(b.conv(twice, 2, kernel=(2, 1), stride=(2, 1), pads=(2, 1, 2, 1)), 3)


MODELS = [shift_block, strided_block, residual, inception, squeeze_excite, grouped, overpadded]
SETTINGS = {
    "two pixels a cycle": (36, None, {"signed": False}),
    "a pixel a cycle": (48, None, {"powers": True}),
    "folded": (200, None, {"signed": False, "zero_point": 7}),
    "serial": (700, FEW_LUTS, {"powers": True, "zero_point": -4}),
    "in logic": (150, NO_MULTIPLIERS, {"bits": 5}),
}


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.__name__)
def test_pipeline_equals_reference_at_its_planned_rate(model, setting):
    cycles, device, number_type = SETTINGS[setting]
    builder = Builder((6, 8, 3), **number_type)
    model(builder)
    graph, codes = builder.graph(), builder.images(6)
    planned = plan(graph, cycles_per_image=cycles, device=device)
    expected = graph.run(codes)
    assert len(np.unique(expected)) > 3

    logits, ends = run_pipeline(planned, codes)
    np.testing.assert_array_equal(logits, expected)
    assert planned.cycles_per_image <= cycles
    assert ends[-1] - ends[0] <= 5.25 * planned.cycles_per_image

    logits, _ = run_pipeline(planned, codes[:3], gaps=0.5, stalls=0.7)
    np.testing.assert_array_equal(logits, expected[:3])


@pytest.mark.parametrize("device", [None, NO_MULTIPLIERS], ids=["multipliers", "logic"])
def test_a_whole_row_a_beat_with_cycles_to_spare(device):
    """Seven pixels don't divide, so a beat has a row, and four cycles that it could fold over."""
    b = Builder((5, 7, 2))
    b.pool(b.conv(b.conv(b.conv("x", 4, **SAME), 4, groups=2), 6), (5, 7), maximum=True)
    graph, codes = b.graph(), b.images(3)
    logits, _ = run_pipeline(plan(graph, cycles_per_image=22, device=device), codes, stalls=0.3)
    np.testing.assert_array_equal(logits, graph.run(codes))
