"""The loss head: argmax and softmax cross-entropy, with small tables and no multiplier."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import Component, In, Out
from amaranth.utils import ceil_log2
from numpy.typing import ArrayLike, NDArray

from .delay import delayed
from .stream import count, memory, moves, select

LOSS_FRACTION_BITS = 12
"""Losses are in nats, times 2 to this power."""

MAX_LOSS_BITS = 48

# Worst errors, in nats: 0.0036 from the exponential's table, 0.001 from truncating the terms,
# 0.002 from the logarithm's table (0.004 in its first row, where the others are negligible).
_EXP_INDEX_BITS = 7
_EXP_GUARD_BITS = 4
_EXP_BITS = 10
_LOG_INDEX_BITS = 8

_EXP = [round(2 ** (_EXP_BITS - n / 2**_EXP_INDEX_BITS)) for n in range(1 << _EXP_INDEX_BITS)]
_LOG = [0] + [
    round(math.log1p((n + 0.5) / 2**_LOG_INDEX_BITS) * 2**LOSS_FRACTION_BITS)
    for n in range(1, 1 << _LOG_INDEX_BITS)
]
_LN_2 = round(math.log(2) * 2**LOSS_FRACTION_BITS)


@dataclass(frozen=True)
class _Product:
    """`x * factor + offset`, as a sum of one rounded table entry for each nibble of `x`.

    Entries saturate at `limit`, so the result is at least `limit` if the true product is.
    """

    bits: int
    factor: float
    limit: int
    offset: int = 0

    @property
    def tables(self) -> list[list[int]]:
        return [
            [
                round(min((nibble << low) * self.factor, self.limit)) + (0 if low else self.offset)
                for nibble in range(1 << min(4, self.bits - low))
            ]
            for low in range(0, self.bits, 4)
        ]

    @property
    def latency(self) -> int:
        return ceil_log2(len(self.tables))

    def compute(self, x: NDArray[np.int64]) -> NDArray[np.int64]:
        entries = [np.array(table)[x >> 4 * n & 15] for n, table in enumerate(self.tables)]
        return np.sum(entries, axis=0)

    def build(self, m: Module, x: Value, name: str) -> Value:
        terms = [(select(x[4 * n :], table), max(table)) for n, table in enumerate(self.tables)]
        while len(terms) > 1:
            pairs = [terms[start : start + 2] for start in range(0, len(terms), 2)]
            terms = []
            for pair in pairs:
                most = sum(most for _, most in pair)
                total = Signal(max(most.bit_length(), 1), name=name, reset_less=True)
                m.d.sync += total.eq(sum(term for term, _ in pair))
                terms.append((total, most))
        return terms[0][0]


@dataclass(frozen=True)
class CrossEntropy:
    """Softmax cross-entropy of `classes` integer logits, each worth `scale`.

    With `gap = max(logits) - logit`, the loss is `gap[target] + ln(sum(exp(-gap)))`. It is within
    0.01 of the exact one at any scale. `compute` and `LossHead` agree bit for bit.
    """

    classes: int
    logit: Shape
    scale: float

    def __post_init__(self) -> None:
        if self.classes < 1:
            raise ValueError(f"A classifier needs a class, not {self.classes}")
        most = 2.0 ** (MAX_LOSS_BITS - LOSS_FRACTION_BITS - self.logit.width)
        if not 0 < self.scale <= most:
            raise ValueError(
                f"The scale of {self.logit.width}-bit logits must be above 0 and at most "
                f"{most:g}, not {self.scale}"
            )

    @property
    def sum_fraction_bits(self) -> int:
        """Enough that the truncation of every term adds up to one step of the table."""
        return _EXP_BITS + ceil_log2(self.classes)

    @property
    def to_nats(self) -> _Product:
        return _Product(self.logit.width, self.scale * 2**LOSS_FRACTION_BITS, 1 << MAX_LOSS_BITS)

    @property
    def to_halvings(self) -> _Product:
        """Takes a gap to base 2, where the whole part of an exponent is a shift."""
        one = 1 << _EXP_INDEX_BITS + _EXP_GUARD_BITS
        return _Product(
            self.logit.width,
            factor=self.scale * math.log2(math.e) * one,
            limit=(self.sum_fraction_bits + 1) * one,
            offset=1 << _EXP_GUARD_BITS - 1,
        )

    @property
    def cycles_per_image(self) -> int:
        """The most that `LossHead` takes for each image of a batch."""
        return self.classes + 6 + self.to_halvings.latency + self.classes.bit_length()

    def compute(self, logits: ArrayLike, targets: ArrayLike) -> NDArray[np.int64]:
        """Each image's loss, with `LOSS_FRACTION_BITS`, from logits `[images, classes]`."""
        logits = np.asarray(logits, np.int64)
        gaps = logits.max(axis=1, keepdims=True) - logits
        shift, row = np.divmod(self.to_halvings.compute(gaps) >> _EXP_GUARD_BITS, len(_EXP))
        terms = np.array(_EXP)[row] << self.sum_fraction_bits - _EXP_BITS >> shift
        total = terms.sum(axis=1)
        doublings = np.frexp(total >> self.sum_fraction_bits)[1].astype(np.int64) - 1
        row = (total >> doublings + self.sum_fraction_bits - _LOG_INDEX_BITS) - len(_LOG)
        margin = gaps[np.arange(len(gaps)), np.asarray(targets, np.intp)]
        return self.to_nats.compute(margin) + doublings * _LN_2 + np.array(_LOG)[row]


class LossHead(Component):
    """Scores images whose logits arrive on `i`, one a beat, and gives each prediction on `o`.

    Of equal logits, the first wins. While `has_targets` is high, it takes a beat of `target` for
    each image, counts the `correct` predictions and adds to `loss_sum`, modulo 2 ** 64. Both
    totals run from reset, and cover all predictions so far whenever `settled` is high.

    Latency 2, from the last logit to the prediction. Rate: `CrossEntropy.cycles_per_image`.
    An image is replayed for its loss while the next arrives, so a steady stream is not held up.
    """

    def __init__(self, loss: CrossEntropy) -> None:
        self.loss = loss
        label = stream.Signature(max(ceil_log2(loss.classes), 1))
        super().__init__(
            {
                "i": In(stream.Signature(loss.logit)),
                "target": In(label),
                "has_targets": In(1),
                "o": Out(label),
                "correct": Out(32),
                "loss_sum": Out(64),
                "settled": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        classes = self.loss.classes
        m.submodules.logits = logits = memory(self.loss.logit, max(classes, 2), "distributed")
        write, read = logits.write_port(), logits.read_port()
        index = Signal.like(self.o.payload, name="index")
        winner = Signal.like(index, reset_less=True)
        target = Signal.like(index, reset_less=True)
        best = Signal(self.loss.logit, reset_less=True)
        replay = Signal()
        replayed = Signal.like(index)
        peak = Signal.like(best, reset_less=True)
        last = replayed == classes - 1
        m.d.comb += [
            write.addr.eq(index),
            write.data.eq(self.i.payload),
            write.en.eq(moves(self.i)),
            read.addr.eq(replayed),
        ]

        summing = Signal()
        hit = Signal()
        m.d.sync += [hit.eq(0), self.correct.eq(self.correct + hit)]
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.If(replay):
            count(m, replayed, classes)
            m.d.sync += replay.eq(~last)
        with m.FSM():
            with m.State("collect"):
                m.d.comb += self.i.ready.eq(1)
                with m.If(self.i.valid):
                    count(m, index, classes)
                    with m.If((index == 0) | (self.i.payload > best)):
                        m.d.sync += [best.eq(self.i.payload), winner.eq(index)]
                    with m.If(index == classes - 1):
                        m.next = "predict"
            with m.State("predict"), m.If(~self.o.valid & ~summing):
                m.d.comb += self.target.ready.eq(self.has_targets)
                with m.If(self.target.valid | ~self.has_targets):
                    m.d.sync += [
                        self.o.valid.eq(1),
                        self.o.payload.eq(winner),
                        target.eq(self.target.payload),
                        hit.eq(self.has_targets & (winner == self.target.payload)),
                        peak.eq(best),
                        replay.eq(1),
                        summing.eq(1),
                    ]
                    m.next = "head start"
            with m.State("head start"):  # so that each logit is read before it is overwritten
                m.next = "collect"

        gap = Signal(self.loss.logit.width, reset_less=True)
        margin = Signal.like(gap, reset_less=True)
        m.d.sync += gap.eq(peak - read.data)
        with m.If(delayed(m, "at_target", replay & (replayed == target), 2, reset=True)):
            m.d.sync += margin.eq(gap)

        term = self._exponential(m, gap)
        stages = 4 + self.loss.to_halvings.latency
        term_valid, term_last = delayed(m, "term", Cat(replay, last), stages, reset=True)
        step = self._logarithm(m, term, term_valid, term_last, margin, summing)

        # The carry between the halves waits a cycle, to keep each chain at 32 bits.
        low = self.loss_sum[:32]
        high = self.loss_sum[32:]
        carry = Signal()
        with m.If(self.has_targets):
            m.d.sync += [Cat(low, carry).eq(low + step[:32]), high.eq(high + step[32:] + carry)]
        m.d.comb += self.settled.eq(~summing & ~delayed(m, "summed", summing, 2, reset=True))
        return m

    def _exponential(self, m: Module, gap: Value) -> Value:
        """`exp(-gap)`, two cycles after its exponent."""
        exponent = self.loss.to_halvings.build(m, gap, "halvings")[_EXP_GUARD_BITS:]
        m.submodules.exp = table = memory(_EXP_BITS + 1, len(_EXP), "logic", _EXP)
        row = table.read_port()
        shift = Signal(max(len(exponent) - _EXP_INDEX_BITS, 1), reset_less=True)
        term = Signal(self.loss.sum_fraction_bits + 1, reset_less=True)
        m.d.comb += row.addr.eq(exponent)
        m.d.sync += [
            shift.eq(exponent[_EXP_INDEX_BITS:]),
            term.eq(row.data.shift_left(len(term) - len(row.data)) >> shift),
        ]
        return term

    def _logarithm(
        self, m: Module, term: Value, valid: Value, last: Value, margin: Value, summing: Signal
    ) -> Value:
        """Sums the terms. Returns the image's loss in parts, one a cycle, and otherwise zero."""
        point = self.loss.sum_fraction_bits
        m.submodules.log = table = memory(LOSS_FRACTION_BITS, len(_LOG), "logic", _LOG)
        row = table.read_port()
        total = Signal(point + self.loss.classes.bit_length())
        nats = self.loss.to_nats.build(m, margin, "nats")
        step = Signal(max(len(nats), LOSS_FRACTION_BITS))
        m.d.comb += row.addr.eq(total[point - _LOG_INDEX_BITS : point])
        m.d.sync += step.eq(0)
        with m.FSM(name="log"):
            with m.State("sum"), m.If(valid):
                m.d.sync += [total.eq(total + term), step.eq(Mux(last, nats, 0))]
                with m.If(last):
                    m.next = "halve"
            with m.State("halve"):
                with m.If(total[point + 1 :].any()):
                    m.d.sync += [total.eq(total[1:]), step.eq(_LN_2)]
                with m.Else():
                    m.next = "look up"
            with m.State("look up"):
                m.d.sync += [step.eq(row.data), total.eq(0), summing.eq(0)]
                m.next = "sum"
        return Cat(step, Const(0, 64 - len(step)))
