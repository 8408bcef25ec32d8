"""The AXI4-Lite control block of the Vitis kernel contract (`ap_ctrl_hs`)."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import Component, In, Out
from amaranth.utils import ceil_log2, exact_log2

from .axi import axi4_lite
from .registers import (
    ADDRESS_BITS,
    WORD_BITS,
    WORD_BYTES,
    ControlBit,
    Register,
    RegisterMap,
    layout_of,
)
from .stream import select

_BYTE_BITS = exact_log2(WORD_BYTES)


class Control(Component):
    """Serves `registers` on `bus`.

    Writing the start bit raises `start`, which stays high until `finish` is pulsed. That pulse
    sets done and ready, and the enabled bits of `isr`. Reading `control` or starting again clears
    done and ready; where a set and a clear meet, the set wins.

    Writes to the arguments are ignored while `start` is high, so `args` is steady for a run.
    Unmapped addresses read as zero. Every response is OKAY, and comes from a register.
    """

    def __init__(self, registers: RegisterMap) -> None:
        self.registers = registers
        super().__init__(
            {
                "bus": In(axi4_lite(ADDRESS_BITS)),
                "interrupt": Out(1),
                "start": Out(1),
                "finish": In(1),
                "args": Out(layout_of(registers.arguments)),
                "report": In(layout_of(registers.report)),
                "results": In(layout_of(registers.results)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        registers = self.registers
        done = Signal()
        gie = Signal()
        ier = Signal(2)
        isr = Signal(2)
        bits = {
            ControlBit.START: self.start,
            ControlBit.DONE: done,
            ControlBit.IDLE: ~self.start,
            ControlBit.READY: done,
        }
        words = [Cat(bits[bit] for bit in ControlBit), gie, ier, isr]
        for group, values in [
            (registers.arguments, self.args),
            (registers.report, self.report),
            (registers.results, self.results),
        ]:
            words += [word for r in group for word in _words(r, values[r.name])]
        reading, read_index = self._serve_reads(m, words)
        writing = self._serve_writes(m)
        data = self.bus.wdata

        def writes(offset: int) -> Value:
            lane = offset % WORD_BYTES
            here = self.bus.awaddr[_BYTE_BITS:] == offset // WORD_BYTES
            return writing & here & self.bus.wstrb[lane]

        for register in registers.arguments:
            for n, word in enumerate(_words(register, self.args[register.name])):
                for low in range(0, len(word), 8):
                    with m.If(writes(register.offset + n * WORD_BYTES + low // 8) & ~self.start):
                        m.d.sync += word[low : low + 8].eq(data[low : low + 8])
        with m.If(writes(registers["gie"].offset)):
            m.d.sync += gie.eq(data)
        with m.If(writes(registers["ier"].offset)):
            m.d.sync += ier.eq(data)
        toggled = Mux(writes(registers["isr"].offset), data[:2], 0)
        m.d.sync += [
            isr.eq(isr ^ toggled | Mux(self.finish, ier, 0)),
            self.interrupt.eq(gie & isr.any()),
        ]

        control = registers["control"].offset
        with m.If(reading & (read_index == control // WORD_BYTES)):
            m.d.sync += done.eq(0)
        with m.If(writes(control) & data[ControlBit.START]):
            m.d.sync += [self.start.eq(1), done.eq(0)]
        with m.If(self.finish):
            m.d.sync += [self.start.eq(0), done.eq(1)]
        return m

    def _serve_writes(self, m: Module) -> Value:
        """High in the one cycle in which address and data are both taken."""
        bus = self.bus
        writing = Signal()
        m.d.comb += [bus.awready.eq(writing), bus.wready.eq(writing)]
        m.d.sync += [
            writing.eq(bus.awvalid & bus.wvalid & ~writing & ~bus.bvalid),
            bus.bvalid.eq(writing | bus.bvalid & ~bus.bready),
        ]
        return writing

    def _serve_reads(self, m: Module, words: list[Any]) -> tuple[Value, Value]:
        """High in the cycle in which a word is sampled; and that word's index."""
        bus = self.bus
        reading = Signal()
        index = Signal(ADDRESS_BITS - _BYTE_BITS, reset_less=True)
        used = ceil_log2(len(words))
        unmapped = [Const(0)] * ((1 << used) - len(words))
        m.d.comb += bus.arready.eq(~reading & ~bus.rvalid)
        m.d.sync += [
            index.eq(bus.araddr[_BYTE_BITS:]),
            reading.eq(bus.arvalid & bus.arready),
            bus.rvalid.eq(reading | bus.rvalid & ~bus.rready),
        ]
        with m.If(reading):
            m.d.sync += bus.rdata.eq(Mux(index[used:].any(), 0, select(index, words + unmapped)))
        return reading, index


def _words(register: Register, field: Any) -> list[Any]:
    """The bits of `field` that each of the register's words holds."""
    bits = Value.cast(field)
    values = [bits[low : low + register.bits] for low in range(0, len(bits), register.bits)]
    return [v[low : low + WORD_BITS] for v in values for low in range(0, len(v), WORD_BITS)]
