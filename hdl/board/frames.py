"""Frames on a byte link: little-endian words and their CRC-32, delimited as in SLIP (RFC 1055)."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.wiring import Component, In, Out

from ..stream import moves

END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE = 0xC0, 0xDB, 0xDC, 0xDD


class Deframer(Component):
    """Gives each word of a frame on `o`, the checksum included, and then pulses `end`.

    With `end`, `intact` says whether the words were whole and their checksum right. Bytes must
    come at least 3 cycles apart.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "i": In(stream.Signature(8, always_ready=True)),
                "o": Out(stream.Signature(32, always_ready=True)),
                "end": Out(1),
                "intact": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.crc = crc = CRC32_ISO_HDLC(data_width=8).create()
        byte, word = self.i.payload, self.o.payload
        escaped = Signal()
        position = Signal(2)
        m.d.comb += [crc.data.eq(word[-8:]), crc.start.eq(self.end)]
        m.d.sync += [crc.valid.eq(0), self.o.valid.eq(0), self.end.eq(0)]
        with m.If(self.i.valid):
            m.d.sync += escaped.eq(byte == ESCAPE)
            with m.If(byte == END):
                m.d.sync += [
                    self.end.eq(1),
                    self.intact.eq(crc.match_detected & (position == 0)),
                    position.eq(0),
                ]
            with m.Elif(byte != ESCAPE):
                plain = Mux(escaped, Mux(byte == ESCAPED_END, END, ESCAPE), byte)
                m.d.sync += [
                    word.eq(Cat(word[8:], plain)),
                    crc.valid.eq(1),
                    self.o.valid.eq(position == 3),
                    position.eq(position + 1),
                ]
        return m


class Framer(Component):
    """Sends the words of `i`, up to one marked `last`, as a frame with a delimiter at each end."""

    def __init__(self) -> None:
        super().__init__(
            {
                "i": In(stream.Signature(data.StructLayout({"word": 32, "last": 1}))),
                "o": Out(stream.Signature(8)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.crc = crc = CRC32_ISO_HDLC(data_width=8).create()
        word = Signal(32, reset_less=True)
        position = Signal(2)
        last = Signal()
        is_checksum = Signal()
        escaped = Signal()
        byte = word[:8]
        m.d.comb += crc.data.eq(byte)
        with m.FSM():
            with m.State("open"):
                m.d.comb += [self.o.valid.eq(self.i.valid), self.o.payload.eq(END), crc.start.eq(1)]
                with m.If(moves(self.o)):
                    m.d.sync += [last.eq(0), is_checksum.eq(0)]
                    m.next = "load"
            with m.State("load"):
                m.d.comb += self.i.ready.eq(~last)
                with m.If(is_checksum):
                    m.next = "close"
                with m.Elif(last):
                    m.d.sync += [word.eq(crc.crc), is_checksum.eq(1)]
                    m.next = "escape"
                with m.Elif(self.i.valid):
                    m.d.sync += [word.eq(self.i.payload.word), last.eq(self.i.payload.last)]
                    m.next = "escape"
            with m.State("escape"):
                special = (byte == END) | (byte == ESCAPE)
                m.d.comb += [self.o.valid.eq(special), self.o.payload.eq(ESCAPE)]
                m.d.sync += escaped.eq(special)
                with m.If(self.o.ready):
                    m.next = "send"
            with m.State("send"):
                code = Mux(byte == END, ESCAPED_END, ESCAPED_ESCAPE)
                m.d.comb += [self.o.valid.eq(1), self.o.payload.eq(Mux(escaped, code, byte))]
                with m.If(self.o.ready):
                    m.d.comb += crc.valid.eq(1)
                    m.d.sync += [word.eq(word[8:]), position.eq(position + 1)]
                    with m.If(position == 3):
                        m.next = "load"
                    with m.Else():
                        m.next = "escape"
            with m.State("close"):
                m.d.comb += [self.o.valid.eq(1), self.o.payload.eq(END)]
                with m.If(self.o.ready):
                    m.next = "open"
        return m
