"""The register map, the control block that serves it, and the page that documents it."""

from pathlib import Path

import pytest
from amaranth.sim import Simulator

from shiftloom.hdl.classifier import REGISTERS
from shiftloom.hdl.control import Control
from shiftloom.hdl.registers import Register, RegisterMap

CONTROL, GIE, IER, ISR = 0x00, 0x04, 0x08, 0x0C
START, DONE, IDLE, READY = 1, 2, 4, 8
MAP = RegisterMap([Register("wide", 40, ""), Register("pair", 9, "", signed=True, count=2)])


class Host:
    def __init__(self, ctx, control):
        self.ctx, self.control, self.bus = ctx, control, control.bus

    async def write(self, offset, value, strobes=0b1111):
        await self._transact("aw", "b", awaddr=offset, wdata=value, wstrb=strobes, wvalid=1)

    async def read(self, offset):
        return await self._transact("ar", "r", araddr=offset)

    async def finish(self):
        self.ctx.set(self.control.finish, 1)
        await self.ctx.tick()
        self.ctx.set(self.control.finish, 0)
        await self.ctx.tick()

    async def _transact(self, request, response, **fields):
        ctx, bus = self.ctx, self.bus
        for name, value in (fields | {f"{request}valid": 1, f"{response}ready": 1}).items():
            ctx.set(getattr(bus, name), value)
        await ctx.tick().until(getattr(bus, f"{request}ready"))
        for valid in bus.awvalid, bus.wvalid, bus.arvalid:
            ctx.set(valid, 0)
        return (await ctx.tick().sample(bus.rdata).until(getattr(bus, f"{response}valid")))[0]


def simulate(script):
    control = Control(MAP)

    async def bench(ctx):
        await script(Host(ctx, control), lambda name: ctx.get(getattr(control, name)))

    simulator = Simulator(control)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()


def test_the_handshake():
    async def script(host, _):
        assert await host.read(CONTROL) == IDLE
        await host.write(CONTROL, START)
        assert await host.read(CONTROL) == START
        await host.finish()
        assert await host.read(GIE) == 0
        assert await host.read(CONTROL) == DONE | IDLE | READY
        assert await host.read(CONTROL) == IDLE

        await host.write(CONTROL, START)
        await host.finish()
        await host.write(CONTROL, START)
        assert await host.read(CONTROL) == START, "a done bit outlived its run"

    simulate(script)


def test_interrupts_need_both_enables_and_toggle_on_write():
    async def script(host, get):
        await host.finish()
        assert await host.read(ISR) == 0
        await host.write(IER, 1)
        await host.finish()
        assert (await host.read(ISR), get("interrupt")) == (1, 0)
        await host.write(GIE, 1)
        assert get("interrupt")
        await host.write(ISR, 1)
        assert not get("interrupt")
        await host.write(ISR, 2)
        assert (await host.read(ISR), get("interrupt")) == (2, 1)

    simulate(script)


def test_arguments_take_strobed_bytes_and_hold_during_a_run():
    async def script(host, get):
        for offset in range(0x10, 0x20, 4):
            await host.write(offset, 0xFFFF_FFFF)
        await host.write(0x10, 0x1122_3344, strobes=0b0110)
        await host.write(0x1C, 5)
        await host.write(CONTROL, START)
        await host.write(0x10, 0)
        words = [await host.read(offset) for offset in (0x10, 0x14, 0x18, 0x1C, 0x810)]
        assert words == [0xFF22_33FF, 0xFF, 0x1FF, 5, 0]
        assert (get("args").wide, list(get("args").pair)) == (0xFF_FF22_33FF, [-1, 5])

    simulate(script)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": "status", "bits": 1}, "Two registers"),
        ({"name": "a b", "bits": 1}, "identifier"),
        ({"name": "a", "bits": 65}, "1 to 64 bits"),
        ({"name": "a", "bits": 64, "count": 512}, "4096 fit"),
    ],
)
def test_a_bad_map_is_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        RegisterMap([Register(doc="", **fields)])


def test_the_manual_lists_the_classifiers_registers():
    page = (Path(__file__).parents[2] / "docs/registers.md").read_text("utf-8")
    rows = [f"| 0x{r.offset:02X} | `{r.name}` | {r.bits} | {r.doc} |" for r in REGISTERS.all]
    assert [line for line in page.splitlines() if line.startswith("| 0x")] == rows
