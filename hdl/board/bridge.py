"""Reads and writes 32-bit words for a host at the other end of a UART."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import Component, In, Out, connect

from ..stream import memory
from .frames import Deframer, Framer
from .uart import Receiver, Transmitter

MAX_WORDS = 256
HEADER = data.StructLayout({"count": 15, "write": 1, "sequence": 16})

# One access at a time: the fields hold while `valid` is high, until `done` is pulsed.
ACCESS = wiring.Signature(
    {
        "valid": Out(1),
        "write": Out(1),
        "address": Out(32),
        "write_data": Out(32),
        "done": In(1),
        "read_data": In(32),
    }
)


class Bridge(Component):
    """Answers each request frame on `rx` with a reply frame on `tx`.

    A request is a `HEADER`, a byte address and, for a write, `count` words, at most `MAX_WORDS`.
    The reply repeats the header, followed by the words of a read.

    A request takes effect only after its checksum has passed; a damaged one gets no reply. One
    with the same header as the last is a retry: it gets the same reply and has no other effect,
    so that no start bit is written twice and no done bit is lost.
    """

    def __init__(self, divisor: int) -> None:
        self.divisor = divisor
        super().__init__({"rx": In(1, init=1), "tx": Out(1, init=1), "access": Out(ACCESS)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.receiver = receiver = Receiver(self.divisor)
        m.submodules.deframer = request = Deframer()
        m.submodules.framer = reply = Framer()
        m.submodules.transmitter = transmitter = Transmitter(self.divisor)
        connect(m, receiver.o, request.i)
        connect(m, reply.o, transmitter.i)
        m.d.comb += [receiver.line.eq(self.rx), self.tx.eq(transmitter.line)]

        # The lower half holds the words to write, and the upper half those that were last read.
        m.submodules.buffer = buffer = memory(32, 2 * MAX_WORDS)
        store, fetch = buffer.write_port(), buffer.read_port()
        access = self.access
        header = Signal(HEADER)
        previous = Signal(32, init=0xFFFF_FFFF)  # too long a count to be a request's
        index = Signal(range(2 * MAX_WORDS))
        slot = index[:-1]
        word = Signal(32, reset_less=True)
        listening = Signal()  # since the start of this frame
        well_formed = Signal()
        at_end = Signal()
        m.d.comb += [
            fetch.addr.eq(Cat(slot, ~header.write)),
            access.write.eq(header.write),
            access.write_data.eq(word),
        ]
        m.d.sync += [
            at_end.eq(index == header.count),
            well_formed.eq(
                (header.count <= MAX_WORDS) & (index == Mux(header.write, header.count + 1, 1))
            ),
        ]

        with m.FSM():
            with m.State("header"):
                m.d.sync += index.eq(0)
                with m.If(request.end):
                    m.d.sync += listening.eq(1)
                with m.If(request.o.valid & listening):
                    m.d.sync += header.eq(request.o.payload)
                    m.next = "address"
            with m.State("address"):
                with m.If(request.end):
                    m.next = "header"
                with m.If(request.o.valid):
                    m.d.sync += access.address.eq(request.o.payload)
                    m.next = "words"
            with m.State("words"):
                m.d.comb += [store.addr.eq(slot), store.data.eq(request.o.payload)]
                with m.If(request.o.valid & ~index.all()):
                    m.d.comb += store.en.eq(~index[-1])
                    m.d.sync += index.eq(index + 1)
                with m.If(request.end & request.intact & well_formed):
                    m.d.sync += listening.eq(0)
                    m.next = "accept"
                with m.Elif(request.end):
                    m.next = "header"
            with m.State("accept"):
                m.d.sync += [previous.eq(header), index.eq(0)]
                with m.If(header.as_value() == previous):
                    m.next = "reply"
                with m.Else():
                    m.next = "fetch"
            with m.State("fetch"):
                m.next = "check"
            with m.State("check"):
                m.d.sync += word.eq(fetch.data)
                with m.If(at_end):
                    m.next = "reply"
                with m.Else():
                    m.next = "access"
            with m.State("access"):
                m.d.comb += [
                    access.valid.eq(1),
                    store.addr.eq(Cat(slot, 1)),
                    store.data.eq(access.read_data),
                    store.en.eq(access.done),
                ]
                with m.If(access.done):
                    m.d.sync += [index.eq(index + 1), access.address.eq(access.address + 4)]
                    m.next = "fetch"
            with m.State("reply"):
                last = header.write | (header.count == 0)
                m.d.comb += [
                    reply.i.valid.eq(1),
                    reply.i.p.word.eq(header),
                    reply.i.p.last.eq(last),
                ]
                m.d.sync += index.eq(0)
                with m.If(reply.i.ready & last):
                    m.next = "header"
                with m.Elif(reply.i.ready):
                    m.next = "fetch reply"
            with m.State("fetch reply"):
                m.d.sync += index.eq(index + 1)
                m.next = "latch reply"
            with m.State("latch reply"):
                m.d.sync += word.eq(fetch.data)
                m.next = "reply word"
            with m.State("reply word"):
                m.d.comb += [
                    reply.i.valid.eq(1),
                    reply.i.p.word.eq(word),
                    reply.i.p.last.eq(at_end),
                ]
                with m.If(reply.i.ready & at_end):
                    m.next = "header"
                with m.Elif(reply.i.ready):
                    m.next = "fetch reply"
        return m
