"""A kernel with its memory and host link: all of a board's design but the clock and the pins."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import ClockSignal, Const, Instance, Module, Mux, ResetInserter, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import Component, In, Out

from ..axi import axi4_lite
from ..registers import ADDRESS_BITS
from ..stream import select
from .bridge import ACCESS, Bridge
from .memory import BufferMemory

# The host's address space, by an address's top two bits.
MEMORY_REGION, KERNEL_REGION, BOARD_REGION = range(3)


@dataclass(frozen=True)
class SystemConfig:
    """`module` is the kernel's Verilog top, and `identity` 64 bits by which a host knows it."""

    module: str
    identity: int
    bus_width: int
    memory_bytes: int
    clock_hz: int
    baud_divisor: int


class System(Component):
    """Gives a host on `rx` and `tx` three regions, each 2 ** 30 bytes after the one before.

    They are the buffer memory, the kernel's registers and the board's. The board's four words
    are the identity (low word first), the memory's size and the clock in Hz. Writing any of them
    resets the kernel.
    """

    def __init__(self, config: SystemConfig) -> None:
        self.config = config
        super().__init__({"rx": In(1, init=1), "tx": Out(1, init=1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self.config
        resetting = Signal(init=1)
        m.submodules.bridge = bridge = Bridge(config.baud_divisor)
        m.submodules.control = control = _LiteManager()
        memory = BufferMemory(config.bus_width, config.memory_bytes)
        m.submodules.memory = ResetInserter(resetting)(memory)
        m.submodules.kernel = Instance(
            config.module,
            i_ap_clk=ClockSignal(),
            i_ap_rst_n=~resetting,
            o_interrupt=Signal(name="unused_interrupt"),
            **_facing("s_axi_control", control.bus),
            **_facing("m_axi_gmem", memory.bus),
        )
        m.d.comb += [bridge.rx.eq(self.rx), self.tx.eq(bridge.tx)]

        access, board = bridge.access, ACCESS.flip().create(path=("board",))
        region = access.address[30:]
        targets = {MEMORY_REGION: memory.host, KERNEL_REGION: control.host, BOARD_REGION: board}
        for number, target in targets.items():
            chosen = region >= number if target is board else region == number
            m.d.comb += [
                target.valid.eq(access.valid & chosen),
                target.write.eq(access.write),
                target.address.eq(access.address),
                target.write_data.eq(access.write_data),
            ]
            with m.If(chosen):
                m.d.comb += [access.done.eq(target.done), access.read_data.eq(target.read_data)]

        identity = Const(config.identity, 64)
        facts = [identity[:32], identity[32:], config.memory_bytes, config.clock_hz]
        m.d.sync += [
            board.done.eq(board.valid & ~board.done),
            board.read_data.eq(select(board.address[2:], facts)),
            resetting.eq(board.valid & board.write),
        ]
        return m


def _facing(prefix: str, bus: Any) -> dict[str, Any]:
    """The `Instance` arguments that join a flat Verilog bus to the other side's interface."""
    return {
        f"{'i' if member.flow == wiring.Out else 'o'}_{prefix}_{name}": getattr(bus, name)
        for name, member in bus.signature.members.items()
    }


class _LiteManager(Component):
    """Carries out each access of `host` on `bus`."""

    def __init__(self) -> None:
        super().__init__({"host": In(ACCESS), "bus": Out(axi4_lite(ADDRESS_BITS))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        host, bus = self.host, self.bus
        started = Signal()
        m.d.comb += [
            bus.awaddr.eq(host.address),
            bus.araddr.eq(host.address),
            bus.wdata.eq(host.write_data),
            bus.wstrb.eq(0b1111),
            bus.bready.eq(1),
            bus.rready.eq(1),
            host.done.eq(bus.bvalid | bus.rvalid),
            host.read_data.eq(bus.rdata),
        ]
        m.d.sync += started.eq(host.valid)
        for valid, ready, wanted in [
            (bus.awvalid, bus.awready, host.write),
            (bus.wvalid, bus.wready, host.write),
            (bus.arvalid, bus.arready, ~host.write),
        ]:
            m.d.sync += valid.eq(Mux(valid, ~ready, host.valid & ~started & wanted))
        return m
