"""The stream harness that every block test shares."""

import random
from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Module, Shape, Signal, Value
from amaranth.lib import data
from amaranth.sim import Simulator

# Chances of (a gap before an input beat, a stall of the output), from none to severe.
PATTERNS = [(0.0, 0.0), (0.3, 0.3), (0.0, 0.8), (0.9, 0.0)]


@dataclass
class Transcript:
    beats: list
    cycles: list


def _ports(port):
    return list(port) if isinstance(port, (list, tuple)) else [port]


def _plain(payload):
    if isinstance(payload, data.Const) and isinstance(payload.shape(), data.ArrayLayout):
        return [_plain(payload[n]) for n in range(payload.shape().length)]
    return payload


def drive(dut, inputs, expect, *, gaps=0.0, stalls=0.0, seed=0, limit=200_000, drain=60):
    """Feed `inputs` to `dut.i` and return the `expect` beats of `dut.o`, with their cycles.

    Where `i` or `o` is an array of streams, pass a list of beats for each input, and get a
    transcript for each output. Fails on a hang, a surplus beat or a broken handshake.
    """
    rng = random.Random(seed)
    sources, sinks = _ports(dut.i), _ports(dut.o)
    feeds = inputs if isinstance(dut.i, (list, tuple)) else [inputs]
    feeds = [feed.tolist() if isinstance(feed, np.ndarray) else feed for feed in feeds]
    transcripts = [Transcript([], []) for _ in sinks]

    async def bench(ctx):
        sent, offered, waiting = [0] * len(sources), [False] * len(sources), [None] * len(sinks)
        spare = drain
        for cycle in range(limit):
            finished = all(len(t.beats) >= expect for t in transcripts)
            spare -= finished
            if spare < 0:
                assert sent == [len(feed) for feed in feeds], "input was left over"
                return
            for n, (port, feed) in enumerate(zip(sources, feeds, strict=True)):
                if not offered[n] and sent[n] < len(feed) and (finished or rng.random() >= gaps):
                    offered[n] = True
                    ctx.set(port.payload, feed[sent[n]])
                elif not offered[n]:
                    bits = Value.cast(port.payload)
                    ctx.set(bits, rng.getrandbits(Shape.cast(bits.shape()).width))
                ctx.set(port.valid, offered[n])
            for port in sinks:
                ctx.set(port.ready, finished or rng.random() >= stalls)
            for n, port in enumerate(sources):
                if offered[n] and ctx.get(port.ready):
                    offered[n], sent[n] = False, sent[n] + 1
            for n, (port, transcript) in enumerate(zip(sinks, transcripts, strict=True)):
                beat = _plain(ctx.get(port.payload)) if ctx.get(port.valid) else None
                assert waiting[n] is None or beat == waiting[n], (
                    "a beat changed before it was taken"
                )
                waiting[n] = None if ctx.get(port.ready) else beat
                if beat is not None and waiting[n] is None:
                    transcript.beats.append(beat)
                    transcript.cycles.append(cycle)
                    assert len(transcript.beats) <= expect, "surplus output"
            await ctx.tick()
        raise AssertionError(f"hung after {[len(t.beats) for t in transcripts]} of {expect} beats")

    top = Module()
    top.submodules.dut = dut
    top.d.sync += Signal().eq(1)  # gives a combinational block a clock
    simulator = Simulator(top)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    return transcripts if isinstance(dut.o, (list, tuple)) else transcripts[0]
