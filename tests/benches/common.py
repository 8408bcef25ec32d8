"""What the cocotb benches share."""

import random

from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource


async def start(dut):
    dut.ap_rst_n.value = 0
    Clock(dut.ap_clk, 10, "ns").start(start_high=False)
    await reset(dut)


async def reset(dut):
    dut.ap_rst_n.value = 0
    await ClockCycles(dut.ap_clk, 1)
    dut.ap_rst_n.value = 1
    await ClockCycles(dut.ap_clk, 1)


def clocking(dut):
    return {"clock": dut.ap_clk, "reset": dut.ap_rst_n, "reset_active_level": False}


def stall(channels, chance):
    for seed, channel in enumerate(channels):
        rng = random.Random(seed)
        channel.set_pause_generator(iter(lambda rng=rng: rng.random() < chance, None))


async def connect_streams(dut):
    source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), **clocking(dut))
    sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), **clocking(dut))
    await start(dut)
    return source, sink
