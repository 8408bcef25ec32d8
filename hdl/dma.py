"""The DMA that every kernel shares: several readers and one writer on one AXI4 port."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from .axi import INCR, OKAY, axi4, burst_layout
from .dma_read import Reader, ReadPort, ends_layout
from .dma_write import Packer, WritePort, strobed_layout
from .stream import Fifo, Register, Skid, moves, select

__all__ = ["IN_FLIGHT", "Dma", "ReadPort", "WritePort"]

IN_FLIGHT = 32
_BUFFERABLE_MODIFIABLE = 0b0011


class Dma(wiring.Component):
    """Moves any run of bytes between memory and its clients, a bus word a cycle each way.

    The clients are `read0`, `read1`, ... (also listed in `readers`) and `write`. Each is served
    in order, and a stalled one never holds up another. Bursts are INCR with ID 0, never cross
    4 KiB, and at most `IN_FLIGHT` are open each way. Only words that hold a requested byte are
    read, and a write burst starts only when all its data is at hand.

    While `stop` is high the DMA drops what it holds, starts nothing, and finishes the open
    bursts; hold it until `idle`. A bad response does the same and raises `error`, which stays
    until `stop` and `idle` meet. The data of a bad response reaches no client. `idle` means
    that no burst is open and that every byte taken from the writer has been acknowledged.
    """

    def __init__(
        self, bus_width: int, readers: Sequence[ReadPort], writer: WritePort | None = None
    ) -> None:
        self.bus_width = bus_width
        self.read_ports, self.write_port = tuple(readers), writer or WritePort()
        super().__init__(
            {
                "bus": Out(axi4(bus_width)),
                "stop": In(1),
                "error": Out(1),
                "idle": Out(1),
                "write": In(self.write_port.signature(bus_width)),
            }
            | {f"read{n}": In(port.signature(bus_width)) for n, port in enumerate(readers)}
        )
        self.readers = [getattr(self, f"read{n}") for n in range(len(readers))]

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bus, halted = self.bus, Signal()
        m.d.comb += halted.eq(self.stop | self.error)
        reading = self._read(m, halted) if self.readers else 0
        writing = self._write(m, halted)
        m.d.comb += self.idle.eq(~(writing | reading))
        bad_read = bus.rvalid & bus.rready & (bus.rresp != OKAY)
        with m.If(bad_read | (bus.bvalid & (bus.bresp != OKAY))):
            m.d.sync += self.error.eq(1)
        with m.Elif(self.stop & self.idle):
            m.d.sync += self.error.eq(0)
        return m

    def _read(self, m: Module, halted: Signal) -> Value:
        """Add the read channels, and return whether they are busy."""
        bus = self.bus
        readers = [Reader(self.bus_width, port) for port in self.read_ports]
        turn = Signal(range(len(readers)))
        ticket = data.StructLayout({"reader": len(turn), "ends": ends_layout(self.bus_width)})
        m.submodules.open_reads = tickets = Fifo(ticket, IN_FLIGHT - 1)
        m.submodules.ar = ar = Skid(burst_layout(self.bus_width))
        self._address_channel(m, "ar", ar.o)

        room = ar.i.ready & tickets.i.ready & ~halted
        issue = room & select(turn, [reader.burst.valid for reader in readers])
        m.d.comb += [
            ar.i.valid.eq(issue),
            ar.i.payload.eq(select(turn, [reader.burst.payload for reader in readers])),
            tickets.i.valid.eq(issue),
            tickets.i.p.reader.eq(turn),
            tickets.i.p.ends.eq(select(turn, [reader.ends for reader in readers])),
            bus.rready.eq(tickets.o.valid),
            tickets.o.ready.eq(bus.rvalid & bus.rlast),
        ]
        ends = tickets.o.p.ends
        for n, (reader, client) in enumerate(zip(readers, self.readers, strict=True)):
            m.submodules[f"reader{n}"] = ResetInserter(halted)(reader)
            wiring.connect(m, wiring.flipped(client), reader.client)
            m.d.comb += [
                reader.burst.ready.eq(room & (turn == n)),
                reader.word.valid.eq(bus.rvalid & bus.rready & (tickets.o.p.reader == n)),
                reader.word.p.data.eq(bus.rdata),
                reader.word.p.ends.first_byte.eq(ends.first_byte),
                reader.word.p.ends.last_byte.eq(ends.last_byte),
                reader.word.p.ends.last.eq(ends.last & bus.rlast),
            ]
            # The turn passes to the nearest reader that waits; the last assignment wins.
            for distance in reversed(range(1, len(readers))):
                rival = (n + distance) % len(readers)
                with m.If((turn == n) & room & readers[rival].burst.valid):
                    m.d.sync += turn.eq(rival)
        return ar.o.valid | tickets.o.valid

    def _write(self, m: Module, halted: Signal) -> Value:
        """Add the write channels, and return whether they are busy."""
        bus, port = self.bus, self.write_port
        packer = Packer(self.bus_width, port)
        m.submodules.packer = ResetInserter(halted)(packer)
        wiring.connect(m, wiring.flipped(self.write), packer.client)

        # A word of a narrow client takes several cycles to fill, so one register keeps up.
        slow = port.burst == 1 and (port.width or self.bus_width) < self.bus_width
        word, burst = strobed_layout(self.bus_width), burst_layout(self.bus_width)
        words = Register(word) if slow else Fifo(word, 2 * port.burst)
        aw = Register(burst) if slow else Skid(burst)
        unanswered = Signal(range(IN_FLIGHT + 1))
        unsent = Signal(range(2 * port.burst + 2))  # bursts that are whole in `words`
        m.submodules.words = ResetInserter(halted & (unsent == 0))(words)
        m.submodules.aw = aw
        self._address_channel(m, "aw", aw.o)

        issue = packer.burst.valid & ~halted
        m.d.comb += [
            packer.room.eq(words.i.ready & aw.i.ready & ~unanswered[-1]),
            words.i.valid.eq(packer.word.valid),
            words.i.payload.eq(packer.word.payload),
            aw.i.valid.eq(issue),
            aw.i.payload.eq(packer.burst.payload),
            bus.wvalid.eq(words.o.valid & unsent.any()),
            words.o.ready.eq(bus.wready & unsent.any()),
            bus.wdata.eq(words.o.p.data),
            bus.wstrb.eq(words.o.p.strobe),
            bus.wlast.eq(words.o.p.last),
            bus.bready.eq(1),
        ]
        for counter, down in (unanswered, bus.bvalid), (unsent, moves(words.o) & bus.wlast):
            with m.If(issue != down):
                m.d.sync += counter.eq(Mux(down, counter - 1, counter + 1))
        return Cat(packer.busy, unanswered).any()

    def _address_channel(self, m: Module, channel: str, bursts: Any) -> None:
        size = exact_log2(self.bus_width // 8)
        fields = {
            "valid": bursts.valid,
            "addr": bursts.p.word << size,
            "len": bursts.p.len,
            "size": size,
            "burst": INCR,
            "cache": _BUFFERABLE_MODIFIABLE,
        }
        m.d.comb += [getattr(self.bus, channel + name).eq(value) for name, value in fields.items()]
        m.d.comb += bursts.ready.eq(getattr(self.bus, channel + "ready"))
