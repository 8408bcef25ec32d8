"""The DMA against a memory that checks the bus rules, with seeded stalls on every port."""

import random
from collections import deque

import pytest
from amaranth.sim import Simulator

from shiftloom.hdl.axi import SLVERR
from shiftloom.hdl.dma import IN_FLIGHT, Dma, ReadPort, WritePort

BASE = (1 << 32) - 4096  # transfers cross both a page and the carry into the upper address half
SPAN = 8192


class Rig:
    def __init__(self, dma, *, stall=0.0, latency=4, seed=0, broken=range(0)):
        self.dma, self.stall, self.latency, self.broken = dma, stall, latency, broken
        self.rng, self.size = random.Random(seed), dma.bus_width // 8
        self.memory = bytearray(self.rng.randbytes(SPAN))
        self.cycle, self.most_open, self.words_read = 0, 0, set()
        self.reads, self.writes, self.answers = deque(), deque(), deque()

    def go(self):
        return self.rng.random() >= self.stall

    def run(self, *benches):
        simulator = Simulator(self.dma)
        simulator.add_clock(1e-8)
        simulator.add_testbench(self.serve, background=True)
        for bench in benches:
            simulator.add_testbench(bench)
        simulator.run()

    def words(self, address, length):
        assert address % self.size == 0
        assert address % 4096 + (length + 1) * self.size <= 4096
        return deque(address - BASE + n * self.size for n in range(length + 1))

    async def serve(self, ctx):
        bus, size, r, b = self.dma.bus, self.size, False, False
        watched = [bus.arvalid, bus.araddr, bus.arlen, bus.awvalid, bus.awaddr, bus.awlen]
        watched += [bus.wvalid, bus.wdata, bus.wstrb, bus.wlast, bus.rready]
        while True:
            ar, aw, w = self.go(), self.go(), self.go() and bool(self.writes)
            r = r or bool(self.reads and self.reads[0][0] <= self.cycle and self.go())
            b = b or bool(self.answers and self.answers[0][0] <= self.cycle and self.go())
            outputs = [bus.arready, bus.awready, bus.wready, bus.rvalid, bus.bvalid]
            for signal, value in zip(outputs, [ar, aw, w, r, b], strict=True):
                ctx.set(signal, value)
            if r:
                at = self.reads[0][1][0]
                ctx.set(bus.rdata, int.from_bytes(self.memory[at : at + size], "little"))
                ctx.set(bus.rlast, len(self.reads[0][1]) == 1)
                ctx.set(bus.rresp, SLVERR * (at in self.broken))
            if b:
                ctx.set(bus.bresp, SLVERR * self.answers[0][1])
            _, _, *seen = await ctx.tick().sample(*watched)
            arvalid, araddr, arlen, awvalid, awaddr, awlen, wvalid, word, strobe, last, ready = seen
            self.cycle += 1
            assert self.cycle < 20_000, "hung"
            if ar and arvalid:
                self.reads.append((self.cycle + self.latency, self.words(araddr, arlen)))
            if aw and awvalid:
                self.writes.append(self.words(awaddr, awlen))
            if r and ready:
                r = False
                self.words_read.add(self.reads[0][1].popleft())
                if not self.reads[0][1]:
                    self.reads.popleft()
            if w and wvalid:
                at = self.writes[0].popleft()
                for n in range(size):
                    if strobe >> n & 1:
                        self.memory[at + n] = word >> 8 * n & 255
                assert last == (not self.writes[0])
                if last:
                    self.writes.popleft()
                    self.answers.append((self.cycle + self.latency, at in self.broken))
            if b:
                b = False
                self.answers.popleft()
            open_bursts = max(len(self.reads), len(self.writes) + len(self.answers))
            self.most_open = max(self.most_open, open_bursts)

    def sender(self, port, payloads):
        async def send(ctx):
            for payload in payloads:
                while not self.go():
                    await ctx.tick()
                ctx.set(port.payload, payload)
                ctx.set(port.valid, 1)
                await ctx.tick().until(port.ready)
                ctx.set(port.valid, 0)

        return send

    def reading(self, port, requests):
        async def receive(ctx):
            for at, length in requests:
                got, last = b"", length == 0
                while not last:
                    ctx.set(port.data.ready, ready := self.go())
                    _, _, valid, beat = await ctx.tick().sample(port.data.valid, port.data.payload)
                    if valid and ready:
                        assert beat.last or beat.count == self.size
                        got += beat.data.to_bytes(self.size, "little")[: beat.count]
                        last = beat.last
                assert got == self.memory[at : at + length]
            ctx.set(port.data.ready, 0)

        payloads = [{"address": BASE + at, "length": length} for at, length in requests]
        return self.sender(port.request, payloads), receive

    def writing(self, transfers):
        """`transfers` holds (offset, the bytes of each beat)."""
        width = len(self.dma.write.data.p.data) // 8
        beats = [
            {
                "data": int.from_bytes(piece.ljust(width, b"\xee"), "little"),
                "count": len(piece),
                "last": n == len(pieces) - 1,
            }
            for _, pieces in transfers
            for n, piece in enumerate(pieces)
        ]

        async def send(ctx):
            await self.sender(self.dma.write.data, beats)(ctx)
            await ctx.tick().until(self.dma.idle)
            assert not self.writes and not self.answers

        return self.sender(self.dma.write.address, [BASE + at for at, _ in transfers]), send


@pytest.mark.parametrize(("width", "stall"), [(32, 0.4), (128, 0.0), (128, 0.5), (512, 0.2)])
def test_readers_get_their_bytes_and_touch_no_other_word(width, stall):
    dma = Dma(width, [ReadPort(32), ReadPort(2), ReadPort(8, aligned=True)])
    rig, rng, size = Rig(dma, stall=stall), random.Random(width), width // 8
    benches, wanted = [], set()
    for port, step in zip(dma.readers, (1, 1, size), strict=True):
        lengths = [rng.randrange(rng.choice([3, 3, 20]) * size) for _ in range(25)]
        requests = [(rng.randrange(4096 - 8 * size, 4096 + size, step), n) for n in lengths]
        benches += rig.reading(port, requests)
        wanted |= {byte - byte % size for at, n in requests for byte in range(at, at + n)}
    rig.run(*benches)
    assert rig.words_read == wanted


@pytest.mark.parametrize("stall", [0.0, 0.5])
@pytest.mark.parametrize(
    ("width", "port"),
    [
        (32, WritePort()),
        (32, WritePort(32, 4, 1)),
        (128, WritePort()),
        (128, WritePort(32, 4, 1)),
        (128, WritePort(32, 1, 1)),
        (512, WritePort(64, 2, 4)),
    ],
)
def test_the_writer_changes_its_bytes_and_no_others(width, port, stall):
    rig, rng, unit = Rig(Dma(width, [], port), stall=stall), random.Random(1), port.alignment
    expected, transfers = bytearray(rig.memory), []
    most = (port.width or width) // 8
    for _ in range(25):
        at = rng.randrange(3800, 4200, unit)
        counts = rng.choices([most, *range(unit, most + 1, unit)], k=rng.choice([1, 2, 3, 40]))
        transfers.append((at, [rng.randbytes(count) for count in counts]))
        expected[at : at + sum(counts)] = b"".join(transfers[-1][1])
    rig.run(*rig.writing(transfers))
    assert rig.memory == expected


def test_back_to_back_requests_move_a_word_a_cycle_each_way():
    dma = Dma(128, [ReadPort()])
    rig = Rig(dma, latency=64)
    reads = rig.reading(dma.read0, [(3 + 32 * n, 58) for n in range(100)])
    rig.run(*reads, *rig.writing([(4096 + 32 * n, [bytes(16)] * 4) for n in range(100)]))
    assert rig.cycle <= 400 + 64 + 16


def test_at_most_32_bursts_are_open():
    for direction in "read", "write":
        dma = Dma(128, [ReadPort()])
        rig = Rig(dma, latency=100)
        if direction == "read":
            rig.run(*rig.reading(dma.read0, [(n, 1) for n in range(50)]))
        else:
            rig.run(*rig.writing([(n, [b"x"]) for n in range(50)]))
        assert rig.most_open == IN_FLIGHT


def test_a_stalled_reader_does_not_block_another():
    dma = Dma(64, [ReadPort(4), ReadPort(4)])
    rig = Rig(dma)
    ask_but_never_take, _ = rig.reading(dma.read0, [(0, 4000)])
    rig.run(ask_but_never_take, *rig.reading(dma.read1, [(4096, 1000)]))
    assert 4096 + 992 in rig.words_read


@pytest.mark.parametrize("broken", [range(400, 408), range(4400, 4700)], ids=["read", "write"])
def test_an_error_drains_the_bus_and_the_next_transfer_works(broken):
    dma = Dma(64, [ReadPort(32)])
    rig = Rig(dma, stall=0.3, broken=broken)

    async def bench(ctx):
        ctx.set(dma.read0.request.payload, {"address": BASE, "length": 4000})
        ctx.set(dma.write.address.payload, BASE + 4099)
        ctx.set(dma.write.data.p.count, 8)
        busy = [dma.read0.request.valid, dma.read0.data.ready]
        busy += [dma.write.address.valid, dma.write.data.valid]
        for signal in busy:
            ctx.set(signal, 1)
        await ctx.tick().until(dma.error)
        for signal in busy:
            ctx.set(signal, 0)
        ctx.set(dma.stop, 1)
        await ctx.tick().until(dma.idle)
        assert not (rig.reads or rig.writes or rig.answers or ctx.get(dma.error))
        ctx.set(dma.stop, 0)
        for step in rig.reading(dma.read0, [(1001, 50)]):
            await step(ctx)
        ctx.set(dma.write.address.payload, BASE + 7001)
        ctx.set(dma.write.address.valid, 1)
        await rig.writing([(7001, [b"again"])])[1](ctx)

    rig.run(bench)
    assert rig.memory[7001:7006] == b"again"
