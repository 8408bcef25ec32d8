"""Unbounded proofs at small parameters. Each has covers, so that it can't be empty."""

import pytest
from amaranth.hdl import Cat, Mux, Signal
from formal import Proof

from shiftloom.hdl.control import Control
from shiftloom.hdl.dma import Dma, ReadPort, WritePort
from shiftloom.hdl.dma_read import Reader
from shiftloom.hdl.dma_write import Packer
from shiftloom.hdl.registers import ControlBit, Register, RegisterMap
from shiftloom.hdl.stream import Fifo, Fork, Skid, moves

WORD = 4  # bytes on the bus
PAGE_BYTES = 4096


def buffer_proof(dut, capacity):
    """Follows one freely chosen beat, which must come out unchanged and in its turn."""
    proof = Proof(dut)
    m, push, pop = proof.m, moves(dut.i), moves(dut.o)
    held = proof.balance(push, pop, capacity)
    following, beat, ahead = Signal(), Signal.like(dut.i.payload), Signal.like(held)
    with m.If(~following & push & proof.free(1)):
        m.d.sync += [following.eq(1), beat.eq(dut.i.payload), ahead.eq(held - pop)]
    with m.If(following & pop):
        m.d.sync += [following.eq(ahead != 0), ahead.eq(ahead - 1)]
    leaves = following & pop & (ahead == 0)
    proof.require(dut.o.payload == beat, when=leaves)
    proof.require(proof.stream_holds(dut.o))
    proof.require(dut.i.ready, when=held == 0)
    proof.never_lasts((held > 0) & ~dut.o.valid, 2)
    proof.cover(leaves & (held == capacity))
    proof.cover(push & pop)
    return proof


@pytest.mark.parametrize(
    ("build", "capacity"),
    [(lambda: Skid(2), 2), (lambda: Fifo(2, 3), 4), (lambda: Fifo(1, 4), 5)],
    ids=["skid", "fifo of 3", "fifo of 4"],
)
def test_a_buffer_loses_and_repeats_nothing(build, capacity, tmp_path):
    buffer_proof(build(), capacity).check(tmp_path)


def test_a_buffer_that_overwrites_a_beat_is_refuted(tmp_path):
    class Careless(Skid):
        def elaborate(self, platform):
            m = super().elaborate(platform)
            with m.If(moves(self.i)):
                m.d.comb += self.o.payload.eq(self.i.payload)
            return m

    with pytest.raises(AssertionError, match=r"job_prove\] DONE \(FAIL"):
        buffer_proof(Careless(2), 2).check(tmp_path)


def test_a_fork_gives_each_beat_to_each_output_once(tmp_path):
    fork = Fork(2, 3)
    proof = Proof(fork)
    proof.assume(proof.stream_holds(fork.i))
    leads = [proof.balance(moves(o), moves(fork.i), 1) for o in fork.o]
    for o, lead in zip(fork.o, leads, strict=True):
        proof.require(proof.stream_holds(o) & (o.payload == fork.i.payload))
        proof.require(o.valid == fork.i.valid & (lead == 0))
    proof.require(fork.i.ready, when=Cat(o.ready for o in fork.o).all())
    proof.cover(moves(fork.i) & (leads[0] == 1) & (leads[1] == 0))
    proof.check(tmp_path)


def fires(bus, channel):
    return getattr(bus, f"{channel}valid") & getattr(bus, f"{channel}ready")


def test_the_control_block_keeps_the_axi_lite_rules(tmp_path):
    control = Control(RegisterMap([Register("size", 9, "")], [Register("sum", 3, "")]))
    proof, bus = Proof(control), control.bus
    for request, response in ("aw", "b"), ("w", "b"), ("ar", "r"):
        proof.assume(proof.channel_holds(bus, request))
        proof.require(proof.channel_holds(bus, response))
        unanswered = proof.balance(fires(bus, request), fires(bus, response), 1)
        answering = getattr(bus, f"{response}valid")
        proof.require(unanswered == 1, when=answering)
        proof.never_lasts((unanswered == 1) & ~answering, 2)
    proof.never_lasts(bus.awvalid & bus.wvalid & ~bus.awready & ~bus.bvalid, 2)
    proof.never_lasts(bus.arvalid & ~bus.arready & ~bus.rvalid, 2)
    steady = control.args.as_value() == proof.past(control.args)
    proof.require(steady, when=proof.past(control.start))
    proof.require(control.start, when=proof.past(control.start & ~control.finish))
    proof.cover(control.interrupt & (control.args.size != 0))
    proof.cover(fires(bus, "r") & bus.rdata[ControlBit.DONE] & proof.past(~bus.rready))
    proof.check(tmp_path, cover_depth=16)


def test_the_dma_keeps_the_axi_rules_and_never_crosses_a_page(tmp_path):
    """For any address and length, through stops and bus errors."""
    dma = Dma(8 * WORD, [ReadPort(4), ReadPort(8, aligned=True)], WritePort(burst=2))
    proof, bus = Proof(dma), dma.bus
    count = dma.write.data.payload.count
    proof.assume((count >= 1) & (count <= WORD))
    for channel in "ar", "aw":
        valid, address, length = (getattr(bus, channel + n) for n in ("valid", "addr", "len"))
        end = address[:12] + (length + 1) * WORD
        proof.require(proof.channel_holds(bus, channel))
        proof.require((end <= PAGE_BYTES) & (address[:2] == 0), when=valid)
        proof.cover(valid & (end == PAGE_BYTES) & (length > 0))
    proof.require(proof.channel_holds(bus, "w"))
    proof.cover(bus.wvalid & ~bus.wready & dma.stop)
    proof.check(tmp_path)


def some_buffer(proof):
    """Any run of the 15 bytes around a page's edge, chosen at reset. All 2 ** 64 take too long."""
    chosen, bounds = Signal(), Signal(8)
    with proof.m.If(~chosen):
        proof.m.d.sync += [chosen.eq(1), bounds.eq(proof.free(8))]
    return PAGE_BYTES - 8 + bounds[:4], PAGE_BYTES - 8 + bounds[4:]


def test_a_reader_asks_only_for_words_of_its_buffer(tmp_path):
    reader = Reader(8 * WORD, ReadPort(4))
    proof, request, burst = Proof(reader), reader.client.request, reader.burst
    start, stop = some_buffer(proof)
    proof.assume((request.p.address >= start) & (request.p.address < 2 * PAGE_BYTES))
    proof.assume(request.p.address + request.p.length <= stop, when=request.valid)
    first, last = burst.p.word * WORD, (burst.p.word + burst.p.len) * WORD
    proof.require((first + WORD > start) & (last < stop), when=burst.valid)
    proof.cover(moves(burst) & (first == PAGE_BYTES) & (start[:2] == 3) & (start < first))
    proof.check(tmp_path)


@pytest.mark.parametrize("port", [WritePort(burst=2), WritePort(32, 4, 1)], ids=["bytes", "words"])
def test_the_writer_strobes_only_bytes_of_its_buffer(port, tmp_path):
    packer = Packer(8 * WORD, port)
    proof, address, beat = Proof(packer), packer.client.address, packer.client.data
    m, word, burst = proof.m, packer.word, packer.burst
    start, stop = some_buffer(proof)

    begun, reached = Signal(), Signal(13)
    reach = Mux(begun, reached, address.payload) + beat.p.count
    with m.If(moves(beat)):
        m.d.sync += [begun.eq(~beat.p.last), reached.eq(reach)]
    proof.assume((address.payload >= start) & (address.payload < 2 * PAGE_BYTES))
    proof.assume((beat.p.count >= 1) & (beat.p.count <= WORD))
    proof.assume((address.payload | beat.p.count) & port.alignment - 1 == 0)
    proof.assume(reach <= stop, when=beat.valid)

    earlier = Signal(range(port.burst + 1))  # words of this burst
    with m.If(word.valid):
        m.d.sync += earlier.eq(Mux(word.p.last, 0, earlier + 1))
    proof.require(burst.valid == word.valid & word.p.last)
    proof.require(burst.p.len == earlier, when=burst.valid)
    proof.require(burst.p.word == proof.past(burst.p.word), when=earlier != 0)
    for lane, strobe in enumerate(word.p.strobe):
        byte = (burst.p.word + earlier) * WORD + lane
        proof.require((byte >= start) & (byte < stop), when=word.valid & strobe)
    proof.cover(burst.valid & (burst.p.word * WORD == PAGE_BYTES) & (start < PAGE_BYTES))
    proof.check(tmp_path)
