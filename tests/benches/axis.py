"""The AXI4-Stream top's Verilog against cocotbext-axi's source and sink."""

import cocotb
import numpy as np
from benches.common import connect_streams, reset, stall
from cocotb.triggers import ClockCycles
from toy import Toy

TOY = Toy.under_test()


async def check(source, sink, frames, images):
    for frame in frames:
        await source.send(frame.tobytes())
    for logits in TOY.logits(images):
        assert (await sink.recv()).tdata == logits.astype("<i4").tobytes()
    await ClockCycles(source.clock, 30)
    assert sink.empty()


@cocotb.test(timeout_time=100, timeout_unit="us")
@cocotb.parametrize(gaps=[0, 0.6], stalls=[0, 0.6])
async def each_frame_gives_its_logits(dut, gaps, stalls):
    source, sink = await connect_streams(dut)
    stall([source], gaps)
    stall([sink], stalls)
    await check(source, sink, TOY.images(6), TOY.images(6))
    assert not dut.framing_error.value


@cocotb.test(timeout_time=100, timeout_unit="us")
@cocotb.parametrize(beats=[-2, -1, 1, 9])
async def a_bad_frame_is_flagged_and_spoils_no_other(dut, beats):
    source, sink = await connect_streams(dut)
    stall([source, sink], 0.3)
    images, length = TOY.images(3), TOY.elements + beats * TOY.lanes
    frames = [images[0], np.resize(images[1], length), images[2]]
    images[1, length:] = 0
    await check(source, sink, frames, images)
    assert dut.framing_error.value


@cocotb.test(timeout_time=100, timeout_unit="us")
async def reset_in_a_stall_leaves_nothing_behind(dut):
    source, sink = await connect_streams(dut)
    sink.pause = True
    for image in TOY.images(3):
        await source.send(image.tobytes())
    await ClockCycles(dut.ap_clk, 50)
    await reset(dut)
    sink.pause = False
    await check(source, sink, TOY.images(2, seed=1), TOY.images(2, seed=1))
