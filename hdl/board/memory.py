"""Block RAM that stands in for a board's main memory."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import Component, In
from amaranth.utils import exact_log2

from ..axi import OKAY, SLVERR, axi4
from ..stream import Skid, memory, moves, select
from .bridge import ACCESS

PAGE_BYTES = 4096  # no AXI burst crosses a multiple of this


class BufferMemory(Component):
    """`size` bytes from address 0, shared by a kernel's DMA on `bus` and by the `host`.

    It serves one burst or host word at a time, at a beat a cycle. Bursts must be INCR, full
    width and within 4 KiB. One outside the memory gets SLVERR and changes nothing. Reset keeps
    the contents.
    """

    def __init__(self, bus_width: int, size: int) -> None:
        if size < PAGE_BYTES or size.bit_count() != 1:
            raise ValueError(f"The memory's size must be a power of 2 from 4096 up, not {size}")
        self.bus_width, self.size = bus_width, size
        super().__init__({"bus": In(axi4(bus_width)), "host": In(ACCESS)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bus, host, lanes = self.bus, self.host, self.bus_width // 32
        low, high = exact_log2(self.bus_width // 8), exact_log2(self.size)
        m.submodules.store = store = memory(self.bus_width, self.size >> low, "block")
        write, read = store.write_port(granularity=8), store.read_port()
        m.submodules.beats = beats = Skid(data.StructLayout({"data": self.bus_width, "last": 1}))

        word = Signal(high - low, reset_less=True)
        beats_left = Signal(8, reset_less=True)
        outside = Signal(reset_less=True)
        for_host = Signal(reset_less=True)
        lane = host.address[2:low]
        m.d.comb += [
            read.addr.eq(word),
            read.en.eq(beats.i.ready),
            beats.i.p.data.eq(read.data),
            beats.o.ready.eq(for_host | bus.rready),
            bus.rvalid.eq(beats.o.valid & ~for_host),
            bus.rdata.eq(beats.o.p.data),
            bus.rlast.eq(beats.o.p.last),
            bus.rresp.eq(Mux(outside, SLVERR, OKAY)),
            bus.bresp.eq(bus.rresp),
        ]
        # Writes pass through a register, since the memory is spread over the chip.
        m.d.sync += [
            write.addr.eq(word),
            write.data.eq(Mux(for_host, host.write_data.replicate(lanes), bus.wdata)),
            write.en.eq(0),
            host.done.eq(0),
            host.read_data.eq(select(lane, [bus.rdata.word_select(n, 32) for n in range(lanes)])),
        ]
        with m.If(beats.i.ready):
            m.d.sync += [beats.i.valid.eq(0), beats.i.p.last.eq(beats_left == 0)]

        def begin(address: Any, length: Any) -> None:
            m.d.sync += [
                word.eq(address[low:]),
                outside.eq(address[high:].any()),
                beats_left.eq(length),
            ]

        with m.FSM():
            with m.State("idle"):
                m.d.sync += for_host.eq(host.valid & ~host.done)
                with m.If(host.valid & ~host.done):
                    begin(host.address, 0)
                    with m.If(host.write):
                        m.next = "host write"
                    with m.Else():
                        m.next = "read"
                with m.Elif(bus.awvalid):
                    m.next = "write address"
                with m.Elif(bus.arvalid):
                    m.next = "read address"
            with m.State("host write"):
                m.d.sync += [write.en.eq(Mux(outside, 0, 0b1111 << 4 * lane)), host.done.eq(1)]
                m.next = "idle"
            with m.State("write address"):
                m.d.comb += bus.awready.eq(1)
                begin(bus.awaddr, bus.awlen)
                m.next = "write"
            with m.State("write"):
                m.d.comb += bus.wready.eq(1)
                with m.If(bus.wvalid):
                    m.d.sync += [write.en.eq(Mux(outside, 0, bus.wstrb)), word.eq(word + 1)]
                    with m.If(bus.wlast):
                        m.next = "respond"
            with m.State("respond"):
                m.d.comb += bus.bvalid.eq(1)
                with m.If(bus.bready):
                    m.next = "idle"
            with m.State("read address"):
                m.d.comb += bus.arready.eq(1)
                begin(bus.araddr, bus.arlen)
                m.next = "read"
            with m.State("read"), m.If(beats.i.ready):
                m.d.sync += [beats.i.valid.eq(1), word.eq(word + 1), beats_left.eq(beats_left - 1)]
                with m.If(beats_left == 0):
                    m.next = "drain"
            with m.State("drain"), m.If(moves(beats.o) & beats.o.p.last):
                m.d.sync += host.done.eq(for_host)
                m.next = "idle"
        return m
