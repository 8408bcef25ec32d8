"""The classifier kernel's Verilog against cocotbext-axi's bus models."""

import cocotb
import numpy as np
from amaranth.hdl import signed
from benches.common import clocking, reset, stall, start
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiSlave
from toy import SCALE, Toy

from shiftloom.hdl.classifier import REGISTERS
from shiftloom.hdl.loss import CrossEntropy
from shiftloom.hdl.registers import Status

TOY = Toy.under_test()
LOSS = CrossEntropy(TOY.classes, signed(16), SCALE)
GUARD = b"\xa5"
# Each buffer crosses a carry into the upper half of the address.
POINTERS = {
    "images": (1 << 32) - 128,
    "targets": (2 << 32) - 128,
    "logits": (3 << 32) - 12,
    "predictions": (4 << 32) - 4,
}


class Memory:
    """Refuses any byte that was not mapped."""

    def __init__(self):
        self.bytes, self.broken = {}, range(0)

    def map(self, address, data, padding=1):
        data = data.ljust(-(-len(data) // padding) * padding, GUARD)
        self.bytes.update(enumerate(data, address))

    async def read(self, address, length):
        if address in self.broken:
            raise OSError("broken")
        return bytes(self.bytes[address + n] for n in range(length))

    async def write(self, address, data):
        await self.read(address, len(data))
        self.map(address, data)


class Host:
    def __init__(self, dut, stalls=0.0):
        self.dut, self.memory = dut, Memory()
        self.control = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi_control"), **clocking(dut))
        bus = AxiSlave(AxiBus.from_prefix(dut, "m_axi_gmem"), target=self.memory, **clocking(dut))
        if stalls:
            for side in bus, self.control:
                write, read = side.write_if, side.read_if
                stall([write.aw_channel, write.w_channel, write.b_channel], stalls)
                stall([read.ar_channel, read.r_channel], stalls)

    async def get(self, name):
        register = REGISTERS[name]
        answer = await self.control.read(register.offset, register.size)
        return int.from_bytes(answer.data, "little")

    async def set(self, **values):
        for name, value in values.items():
            register = REGISTERS[name]
            await self.control.write(register.offset, value.to_bytes(register.size, "little"))

    async def launch(self, images, targets=None, **changed):
        self.memory.bytes.clear()
        self.memory.map(POINTERS["images"], images.tobytes(), TOY.bus_width // 8)
        if targets is not None:
            data = np.asarray(targets, "<i4").tobytes()
            self.memory.map(POINTERS["targets"], data, TOY.bus_width // 8)
        self.memory.map(POINTERS["logits"], GUARD * 4 * TOY.classes * len(images))
        self.memory.map(POINTERS["predictions"], GUARD * 4 * len(images))
        await self.set(**POINTERS | changed, batch=len(images), has_targets=targets is not None)
        await self.set(gie=1, ier=1, control=1)

    async def finish(self):
        if not self.dut.interrupt.value:
            await RisingEdge(self.dut.interrupt)
        await self.set(isr=1)
        return Status(await self.get("status"))

    async def check(self, count, seed=0, scored=True):
        images = TOY.images(count, seed)
        logits, targets = TOY.logits(images), np.arange(count) % TOY.classes
        await self.launch(images, targets if scored else None)
        assert await self.finish() == Status.OK
        for name, expected in ("logits", logits), ("predictions", logits.argmax(1)):
            expected = expected.astype("<i4").tobytes()
            assert await self.memory.read(POINTERS[name], len(expected)) == expected, name
        assert await self.get("correct") == scored * (logits.argmax(1) == targets).sum()
        assert await self.get("loss_sum") == scored * LOSS.compute(logits, targets).sum()


@cocotb.test(timeout_time=300, timeout_unit="us")
async def batches_of_any_size_under_stalls(dut):
    host = Host(dut, stalls=0.4)
    await start(dut)
    for seed, (count, scored) in enumerate([(1, True), (0, True), (5, False), (34, True)]):
        await host.check(count, seed, scored)


@cocotb.test(timeout_time=100, timeout_unit="us")
async def images_follow_each_other_without_a_bubble(dut):
    host = Host(dut)
    await start(dut)
    await host.check(9)
    first, last, cycles = [await host.get(n) for n in ("first_result", "last_result", "cycles")]
    beats = TOY.elements // TOY.lanes
    least = max(LOSS.cycles_per_image, -(-TOY.images(1).nbytes * 8 // TOY.bus_width))
    assert 8 * beats <= last - first <= 8 * max(beats, least)
    assert beats < first < last < cycles <= last + 2 * LOSS.cycles_per_image


@cocotb.test(timeout_time=300, timeout_unit="us")
async def the_run_after_a_fault_is_right(dut):
    host, images = Host(dut, stalls=0.2), TOY.images(6)
    await start(dut)
    for name, address in POINTERS.items():
        host.memory.broken = range(address + 12 * (name == "predictions"), address + 99)
        await host.launch(images, [0] * 6)
        assert await host.finish() == Status.BUS_ERROR, name
        host.memory.broken = range(0)
        await host.check(2)

    for position, target in (0, TOY.classes), (4, -1), (5, 1 << 16):
        await host.launch(images, [0] * position + [target] * (6 - position))
        assert await host.finish() == Status.BAD_INDEX
        assert await host.get("error_position") == position
    await host.launch(images, logits=POINTERS["logits"] + 2)
    assert await host.finish() == Status.MISALIGNED
    await host.check(2)

    await host.launch(images)
    await ClockCycles(dut.ap_clk, 45)
    await reset(dut)
    await host.check(2)
