"""The classifier's core: memory to pipeline to loss head to memory."""

from typing import Any

from amaranth.hdl import Module, Mux, Shape, Signal, Value
from amaranth.lib.wiring import connect, flipped
from amaranth.utils import ceil_log2

from .axi import BUS_WIDTHS
from .batch import BatchReader, Cursor, Tally
from .counter import Counter
from .dma import ReadPort, WritePort
from .gearbox import stored_bytes
from .loss import LOSS_FRACTION_BITS, CrossEntropy, LossHead
from .registers import Register, RegisterMap, pointer
from .shell import Core
from .stream import Fork, Skid, moves

_WIDEST_WORD = max(BUS_WIDTHS) // 8
_INT32_BYTES = 4
_LEAST_BURST_BITS = 128  # so that the bursts in flight take a logit a cycle
_ROUND_TRIP_CYCLES = 96  # of a read, with 64 cycles of memory latency

REGISTERS = RegisterMap(
    arguments=[
        pointer("images", "NHWC images, densely packed.", alignment=_WIDEST_WORD),
        pointer("targets", "An int32 class for each image.", alignment=_WIDEST_WORD),
        pointer("logits", "Receives int32 [batch, classes].", output=True, alignment=_INT32_BYTES),
        pointer("predictions", "Receives int32 [batch].", output=True, alignment=_INT32_BYTES),
        Register("batch", 32, "The number of images; may be 0."),
        Register("has_targets", 1, "Whether to read `targets` and score the batch."),
    ],
    results=[
        Register("correct", 32, "Predictions that equal their target."),
        Register("loss_sum", 64, f"Summed cross-entropy, in nats × 2^{LOSS_FRACTION_BITS}."),
    ],
)


class Classifier(Core):
    """Runs a batch of images through `pipeline`, and scores its logits.

    The pipeline takes an image as `image_elements` elements on `i`, any divisor of that number a
    beat, and gives `classes` logits on `o`, one a beat. In memory an element takes 1 byte, or 2
    if it is wider than 8 bits. A target outside `range(classes)` is a bad index.
    """

    def __init__(
        self,
        pipeline: Any,
        *,
        image_elements: int,
        classes: int,
        logit_scale: float,
        bus_width: int = 128,
    ) -> None:
        beat, logits = pipeline.i.payload.shape(), pipeline.o.payload.shape()
        logit = Shape.cast(logits.elem_shape)
        if logits.length != 1 or logit.width > 31 + logit.signed:
            raise ValueError(f"A pipeline must give one logit a beat that fits int32, not {logits}")
        self.pipeline = pipeline
        self.loss = CrossEntropy(classes, logit, logit_scale)

        element = Shape.cast(beat.elem_shape)
        words_a_cycle = min(1, beat.length * stored_bytes(element) * 8 / bus_width)
        depth = 1 << ceil_log2(max(16, round(words_a_cycle * _ROUND_TRIP_CYCLES)))
        images, targets = ReadPort(depth=depth, aligned=True), ReadPort(depth=16, aligned=True)
        self._images = BatchReader(images, bus_width, element, image_elements, beat.length)
        self._targets = BatchReader(targets, bus_width, Shape(32), 1, 1)
        burst = max(1, _LEAST_BURST_BITS // bus_width)
        super().__init__(
            REGISTERS,
            bus_width=bus_width,
            readers=[images, targets],
            writer=WritePort(width=32, alignment=_INT32_BYTES, burst=burst),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.images = images = self._images
        m.submodules.pipeline = pipeline = self.pipeline
        m.submodules.logits = logits = Skid(pipeline.o.payload.shape())
        m.submodules.fork = fork = Fork(pipeline.o.payload.shape(), 2)
        m.submodules.head = head = LossHead(self.loss)
        connect(m, images.read, flipped(self.read[0]))
        connect(m, images.o, pipeline.i)
        connect(m, pipeline.o, logits.i)
        connect(m, logits.o, fork.i)
        m.d.comb += [
            images.base.eq(self.args.images),
            images.batch.eq(self.args.batch),
            head.i.valid.eq(fork.o[0].valid),
            head.i.payload.eq(fork.o[0].payload[0]),
            fork.o[0].ready.eq(head.i.ready),
            head.has_targets.eq(self.args.has_targets),
            self.results.correct.eq(head.correct),
            self.results.loss_sum.eq(head.loss_sum),
            self.result.eq(moves(head.o)),
        ]
        self._read_targets(m, head.target)
        written = self._write(m, fork.o[1], head.o)
        m.d.sync += self.done.eq(written & head.settled)
        return m

    def _read_targets(self, m: Module, o: Any) -> None:
        m.submodules.targets = targets = self._targets
        connect(m, targets.read, flipped(self.read[1]))
        target, bits = targets.o.payload[0], len(o.payload)
        m.d.comb += [
            targets.base.eq(self.args.targets),
            targets.batch.eq(Mux(self.args.has_targets, self.args.batch, 0)),
            self.error_position.eq(targets.index),
            o.payload.eq(target),
        ]
        # A target waits at the reader's output until it has been checked.
        in_range = ~target[bits:].any() & (target[:bits] < self.loss.classes)
        unchecked = targets.o.valid & ~targets.o.ready
        m.d.sync += [
            targets.o.ready.eq(moves(o)),
            o.valid.eq(unchecked & in_range & ~moves(o)),
            self.bad_index.eq(unchecked & ~in_range),
        ]

    def _write(self, m: Module, logits: Any, predictions: Any) -> Value:
        """Writes each image's logits, then its prediction. Returns whether all are written."""
        address, data, classes = self.write.address, self.write.data, self.loss.classes
        in_logits = Signal(init=1)
        addressed = Signal()
        row_bytes = _INT32_BYTES * classes
        row = Cursor(m, self.args.logits, row_bytes, moves(address) & in_logits, "logits")
        cell = Cursor(m, self.args.predictions, _INT32_BYTES, moves(address) & ~in_logits, "class")
        rows = Tally(m, self.args.batch, row.stepped, "rows")
        column = Counter(m, classes, moves(logits), "column")
        m.d.comb += [
            address.valid.eq(~addressed & Mux(in_logits, row.valid & rows.more, cell.valid)),
            address.payload.eq(Mux(in_logits, row.address, cell.address)),
            data.valid.eq(Mux(in_logits, logits.valid, predictions.valid)),
            data.payload.data.eq(Mux(in_logits, logits.payload[0], predictions.payload)),
            data.payload.count.eq(_INT32_BYTES),
            data.payload.last.eq(~in_logits | column.last),
            logits.ready.eq(data.ready & in_logits),
            predictions.ready.eq(data.ready & ~in_logits),
        ]
        with m.If(moves(data) & data.payload.last):
            m.d.sync += [in_logits.eq(~in_logits), addressed.eq(0)]
        with m.Elif(moves(address)):
            m.d.sync += addressed.eq(1)
        return rows.finished & in_logits & ~addressed
