"""A generated bundle's AXI4-Stream top against its integer reference."""

import os
from pathlib import Path

import cocotb
import numpy as np
from benches.common import connect_streams, stall

from shiftloom.codegen.graph import Graph


@cocotb.test(timeout_time=200, timeout_unit="us")
async def frames_give_the_references_logits(dut):
    graph = Graph.load(Path(os.environ["BUNDLE"], "model.npz"))
    edge = graph.input
    codes = np.random.default_rng(0).integers(edge.low, edge.high + 1, (3, *edge.shape))
    source, sink = await connect_streams(dut)
    stall([source, sink], 0.4)
    for image in codes:
        await source.send(image.astype(np.uint8).tobytes())
    for logits in graph.run(codes):
        assert (await sink.recv()).tdata == logits.astype("<i4").tobytes()
