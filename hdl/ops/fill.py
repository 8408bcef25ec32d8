"""Fill: one element, repeated."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.utils import exact_log2

from ..dma import ReadPort, WritePort
from ..registers import Register, RegisterMap, pointer
from ..shell import Core
from ..stream import moves, select
from .parts import ELEMENT_SIZES, OFFSET_BITS, check_bus_width

REGISTERS = RegisterMap(
    [
        pointer("output", "The bytes to fill.", output=True),
        Register("bytes", OFFSET_BITS, "How many bytes to write."),
        Register("element_size", 2, "An element has 2 to this power bytes."),
        Register("value", 64, "The element, in the low bytes."),
        Register("read_value", 1, "Set to read the element from `source` instead."),
        pointer("source", "The element, if `read_value` is set."),
    ]
)


class Fill(Core):
    """Writes a bus word a cycle, from any byte address, after one read if it fetches the value."""

    def __init__(self, bus_width: int) -> None:
        check_bus_width(bus_width)
        super().__init__(
            REGISTERS, bus_width=bus_width, readers=[ReadPort(depth=2)], writer=WritePort()
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        args, request, fetched = self.args, self.read0.request, self.read0.data
        address, beat = self.write.address, self.write.data
        byte_bits = exact_log2(self.bus_width // 8)
        pattern = Signal(64, reset_less=True)
        left = Signal(OFFSET_BITS, reset_less=True)  # bytes after the next one
        last = Signal(reset_less=True)
        value = Mux(args.read_value, fetched.p.data[:64], args.value)
        repeated = [value[: 8 * size].replicate(8 // size) for size in ELEMENT_SIZES]
        m.d.comb += [
            request.p.address.eq(args.source),
            request.p.length.eq(1 << args.element_size),
            fetched.ready.eq(1),
            address.payload.eq(args.output),
            beat.p.data.eq(pattern.replicate(self.bus_width // 64)),
            beat.p.count.eq(Mux(last, left[:byte_bits] + 1, 1 << byte_bits)),
            beat.p.last.eq(last),
        ]
        with m.If(address.ready):
            m.d.sync += address.valid.eq(0)

        with m.FSM():
            with m.State("ask"):
                m.d.comb += request.valid.eq(args.read_value)
                with m.If(request.ready):
                    m.next = "load"
            with m.State("load"):
                m.d.sync += [
                    pattern.eq(select(args.element_size, repeated)),
                    left.eq(args.bytes - 1),
                    last.eq(args.bytes <= 1 << byte_bits),
                ]
                with m.If(fetched.valid | ~args.read_value):
                    m.next = "open"
            with m.State("open"):
                with m.If(args.bytes == 0):
                    m.next = "done"
                with m.Else():
                    m.d.sync += address.valid.eq(1)
                    m.next = "write"
            with m.State("write"):
                m.d.comb += beat.valid.eq(1)
                with m.If(moves(beat)):
                    words = left[byte_bits:]
                    m.d.sync += [words.eq(words - 1), last.eq(words == 1)]
                    with m.If(last):
                        m.next = "done"
            with m.State("done"):
                m.d.comb += self.done.eq(1)
        return m
