"""Stream plumbing: buffers and forks."""

from collections.abc import Sequence
from typing import Any, Literal

from amaranth.hdl import Cat, Module, Mux, ShapeLike, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

Storage = Literal["auto", "logic", "distributed", "block"]


class Processor(wiring.Component):
    """A component with one stream in, `i`, and one out, `o`."""

    def __init__(self, consumes: ShapeLike, produces: ShapeLike) -> None:
        super().__init__(
            {"i": In(stream.Signature(consumes)), "o": Out(stream.Signature(produces))}
        )


def moves(port: Any) -> Value:
    """High in the cycle in which a beat is handed over."""
    return port.valid & port.ready


def count(m: Module, counter: Signal, period: int) -> None:
    """Step `counter` on by one, modulo `period`."""
    if period == 1 << len(counter):
        m.d.sync += counter.eq(counter + 1)
    elif period > 1:
        m.d.sync += counter.eq(Mux(counter == period - 1, 0, counter + 1))


def select(index: Value, choices: Sequence[Any]) -> Any:
    """`choices[index]` as a tree of muxes, which converts and maps better than an `Array`."""
    for bit in range((len(choices) - 1).bit_length()):
        pairs = [choices[start : start + 2] for start in range(0, len(choices), 2)]
        choices = [p[0] if p[0] is p[-1] else Mux(index[bit], p[1], p[0]) for p in pairs]
    return choices[0]


def memory(
    shape: ShapeLike, depth: int, storage: Storage = "auto", init: Sequence[Any] = ()
) -> Memory:
    """A memory whose user never reads a word in the cycle in which it is written."""
    attrs: dict[str, Any] = {"no_rw_check": 1}
    if storage != "auto":
        attrs["rom_style" if len(init) else "ram_style"] = storage
    return Memory(shape=shape, depth=depth, init=init, attrs=attrs)


class Register(Processor):
    """Holds one beat. It needs no mux, and so takes a beat only every second cycle.

    Latency 1. `i.ready` and `o.valid` come from a register.
    """

    def __init__(self, shape: ShapeLike) -> None:
        super().__init__(shape, shape)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        held = Signal.like(self.i.payload, reset_less=True)
        m.d.comb += [self.i.ready.eq(~self.o.valid), self.o.payload.eq(held)]
        m.d.sync += self.o.valid.eq(Mux(self.o.valid, ~self.o.ready, self.i.valid))
        with m.If(self.i.ready):
            m.d.sync += held.eq(self.i.payload)
        return m


class Skid(Processor):
    """Holds two beats, so that both directions are registered at a beat a cycle. Latency 1."""

    def __init__(self, shape: ShapeLike) -> None:
        super().__init__(shape, shape)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        front = Signal.like(self.i.payload, reset_less=True)
        spare = Signal.like(self.i.payload, reset_less=True)
        spare_is_free = Signal(init=1)
        m.d.comb += [self.i.ready.eq(spare_is_free), self.o.payload.eq(front)]
        with m.If(spare_is_free):
            m.d.sync += spare.eq(self.i.payload)
        with m.If(~self.o.valid | self.o.ready):
            m.d.sync += [
                Value.cast(front).eq(Mux(spare_is_free, self.i.payload, spare)),
                self.o.valid.eq(self.i.valid | ~spare_is_free),
                spare_is_free.eq(1),
            ]
        with m.Elif(self.i.valid):
            m.d.sync += spare_is_free.eq(0)
        return m


class Fifo(Processor):
    """Holds `depth` beats in a memory, and one more in that memory's read register.

    Latency 2; a beat a cycle. Unlike `amaranth.lib.fifo`'s, its `i.ready` and `o.valid` come
    straight from registers, and its `storage` can be chosen.
    """

    def __init__(self, shape: ShapeLike, depth: int, storage: Storage = "auto") -> None:
        if depth < 2:
            raise ValueError(f"A FIFO's depth must be 2 or more, not {depth}")
        self.depth = depth
        self.storage: Storage = storage
        super().__init__(shape, shape)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        width = len(Value.cast(self.i.payload))
        m.submodules.store = store = memory(width, self.depth, self.storage)
        write, read = store.write_port(), store.read_port()
        head, tail = Signal(range(self.depth)), Signal(range(self.depth))
        level = Signal(range(self.depth))  # wraps when full, which `has_room` tells apart
        has_room, has_data = Signal(init=1), Signal()

        push, pop = Signal(), Signal()
        m.d.comb += [
            push.eq(moves(self.i)),
            pop.eq(has_data & (~self.o.valid | self.o.ready)),
            self.i.ready.eq(has_room),
            write.addr.eq(tail),
            write.data.eq(self.i.payload),
            write.en.eq(push),
            read.addr.eq(head),
            read.en.eq(pop),
            self.o.payload.eq(read.data),
        ]
        m.d.sync += self.o.valid.eq(has_data | (self.o.valid & ~self.o.ready))
        with m.If(push):
            count(m, tail, self.depth)
        with m.If(pop):
            count(m, head, self.depth)
        with m.If(push != pop):
            m.d.sync += [
                level.eq(level + Mux(pop, -1, 1)),
                has_room.eq(pop | (level != self.depth - 1)),
                has_data.eq(push | (level != 1)),
            ]
        return m


class Fork(wiring.Component):
    """Offers each beat of `i` on every `o[n]`, and takes it once they all have. Latency 0.

    The outputs take a beat independently: none waits for another's ready.
    """

    def __init__(self, shape: ShapeLike, outputs: int) -> None:
        if outputs < 1:
            raise ValueError(f"A fork needs an output, not {outputs}")
        port = stream.Signature(shape)
        super().__init__({"i": In(port), "o": Out(port).array(outputs)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        taken = Signal(len(self.o))
        settled = taken | Cat(o.ready for o in self.o)
        for n, o in enumerate(self.o):
            m.d.comb += [o.valid.eq(self.i.valid & ~taken[n]), o.payload.eq(self.i.payload)]
        m.d.comb += self.i.ready.eq(settled.all())
        with m.If(self.i.valid):
            m.d.sync += taken.eq(Mux(self.i.ready, 0, settled))
        return m
