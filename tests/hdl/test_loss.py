import random

import numpy as np
import pytest
from amaranth.hdl import signed
from amaranth.sim import Simulator
from scipy.special import logsumexp

from shiftloom.hdl.loss import LOSS_FRACTION_BITS, CrossEntropy, LossHead


def samples(loss, count):
    """Logits of every spread, with ties and extremes, and their targets."""
    rng, top = np.random.default_rng(0), 1 << loss.logit.width - 1
    spread = 2.0 ** rng.uniform(-2, loss.logit.width, (count, 1))
    logits = np.clip(rng.normal(size=(count, loss.classes)) * spread, -top, top - 1).astype(int)
    logits[:3] = -top
    logits[1, -1] = logits[2, 0] = top - 1
    return logits, rng.integers(0, loss.classes, count)


@pytest.mark.parametrize("classes", [1, 2, 10, 1000])
@pytest.mark.parametrize("bits", [2, 8, 16, 23, 32])
def test_the_model_is_within_a_hundredth_at_any_scale(classes, bits):
    for scale in 1e-12, 3e-7, 1e-4, 0.0031, 0.07, 1.0, 2.0 ** (36 - bits):
        loss = CrossEntropy(classes, signed(bits), scale)
        logits, targets = samples(loss, 20_000 // classes)
        chosen = logits[np.arange(len(logits)), targets]
        exact = logsumexp((logits - chosen[:, None]) * scale, axis=1)
        assert np.abs(loss.compute(logits, targets) / 2**LOSS_FRACTION_BITS - exact).max() < 0.01


@pytest.mark.parametrize("scale", [0.0, -1.0, float("nan"), 2.0**21])
def test_a_scale_that_the_sum_cannot_hold_is_refused(scale):
    with pytest.raises(ValueError, match="scale"):
        CrossEntropy(10, signed(16), scale)


@pytest.mark.parametrize("stalls", [0.0, 0.7])
@pytest.mark.parametrize(
    ("classes", "bits", "scale"),
    [(1, 4, 0.5), (2, 32, 9.0), (10, 16, 0.001), (16, 18, 1e-9), (37, 9, 0.03)],
)
def test_the_head_equals_the_model(classes, bits, scale, stalls):
    loss = CrossEntropy(classes, signed(bits), scale)
    head, rng = LossHead(loss), random.Random(0)
    logits, targets = samples(loss, 12)

    def sender(port, values):
        async def send(ctx):
            for value in values.flat:
                while rng.random() < stalls:
                    await ctx.tick()
                ctx.set(port.payload, int(value))
                ctx.set(port.valid, 1)
                await ctx.tick().until(port.ready)
                ctx.set(port.valid, 0)

        return send

    async def receive(ctx):
        ctx.set(head.has_targets, 1)
        predictions, times = [], []
        for cycle in range(10_000):
            ctx.set(head.o.ready, ready := rng.random() >= stalls)
            if ready and ctx.get(head.o.valid):
                predictions.append(ctx.get(head.o.payload))
                times.append(cycle)
            if len(predictions) == len(logits) and ctx.get(head.settled):
                break
            await ctx.tick()
        assert predictions == logits.argmax(1).tolist()
        assert ctx.get(head.correct) == (logits.argmax(1) == targets).sum()
        assert ctx.get(head.loss_sum) == loss.compute(logits, targets).sum()
        assert stalls or np.diff(times).max() == loss.cycles_per_image

    simulator = Simulator(head)
    simulator.add_clock(1e-8)
    simulator.add_testbench(sender(head.i, logits), background=True)
    simulator.add_testbench(sender(head.target, targets), background=True)
    simulator.add_testbench(receive)
    simulator.run()
