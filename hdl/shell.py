"""The kernel shell that the classifier and every operator share."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib.wiring import Component, In, Out, connect, flipped
from amaranth.utils import exact_log2

from .axi import axi4, axi4_lite
from .control import Control
from .dma import Dma, ReadPort, WritePort
from .registers import ADDRESS_BITS, COUNTER_BITS, RegisterMap, Status, layout_of


class Core(Component):
    """What a kernel computes. Subclass it, and give an instance to `Kernel`.

    A core is held in reset between runs and from an error on. So it needs no start signal and
    no clean-up: each run begins in its initial state.

    - `args` holds the argument registers, steady for the whole run.
    - `read0`, `read1`, ... (also the list `read`) and `write` are the DMA's ports.
    - `result` is pulsed for each result; the shell records when the first and the last came.
    - `done` is raised once the DMA has taken all output. `results` must be final by then.
    - `bad_index` ends the run early, and records `error_position`.
    """

    def __init__(
        self,
        registers: RegisterMap,
        *,
        bus_width: int,
        readers: Sequence[ReadPort],
        writer: WritePort,
    ) -> None:
        self.registers = registers
        self.bus_width = bus_width
        self.read_ports = tuple(readers)
        self.write_port = writer
        super().__init__(
            {
                "args": In(layout_of(registers.arguments)),
                **{f"read{n}": Out(port.signature(bus_width)) for n, port in enumerate(readers)},
                "write": Out(writer.signature(bus_width)),
                "result": Out(1),
                "done": Out(1),
                "results": Out(layout_of(registers.results)),
                "bad_index": Out(1),
                "error_position": Out(registers["error_position"].bits),
            }
        )
        self.read = [getattr(self, f"read{n}") for n in range(len(readers))]


class Kernel(Component):
    """A core with its control registers, cycle counters, error status and DMA.

    Done means that every write was acknowledged and no burst is in flight, after an error too.
    The status is that of the run's first error. A misaligned pointer ends the run before any
    memory access.
    """

    def __init__(self, core: Core) -> None:
        self.core = core
        self.registers = core.registers
        self.bus_width = core.bus_width
        super().__init__(
            {
                "s_axi_control": In(axi4_lite(ADDRESS_BITS)),
                "m_axi_gmem": Out(axi4(core.bus_width)),
                "interrupt": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        core = self.core
        halted = Signal(init=1)
        m.submodules.control = control = Control(self.registers)
        m.submodules.dma = dma = Dma(self.bus_width, core.read_ports, core.write_port)
        m.submodules.core = ResetInserter(halted)(core)
        connect(m, flipped(self.s_axi_control), control.bus)
        connect(m, flipped(self.m_axi_gmem), dma.bus)
        for client, port in zip([*core.read, core.write], [*dma.readers, dma.write], strict=True):
            connect(m, client, port)

        report = Signal.like(control.report, name="report")
        results = Signal.like(control.results, name="results")
        m.d.comb += [
            self.interrupt.eq(control.interrupt),
            core.args.eq(control.args),
            control.report.eq(report),
            control.results.eq(results),
            dma.stop.eq(halted),
        ]

        misaligned = self._misaligned(m, control.args)
        with m.FSM() as fsm:
            with m.State("idle"), m.If(control.start):
                m.d.sync += report.status.eq(Status.OK)
                m.next = "check"
            with m.State("check"):
                m.d.sync += [report.error_position.eq(0), Value.cast(results).eq(0)]
                with m.If(misaligned):
                    m.d.sync += report.status.eq(Status.MISALIGNED)
                    m.next = "stop"
                with m.Else():
                    m.d.sync += halted.eq(0)
                    m.next = "run"
            with m.State("run"):
                m.d.sync += results.eq(core.results)
                with m.If(dma.error):
                    m.d.sync += halted.eq(1)
                    m.next = "stop"
                with m.Elif(core.bad_index):
                    m.d.sync += [
                        halted.eq(1),
                        report.status.eq(Status.BAD_INDEX),
                        report.error_position.eq(core.error_position),
                    ]
                    m.next = "stop"
                with m.Elif(core.done):
                    m.next = "flush"
            with m.State("flush"), m.If(dma.idle | dma.error):
                m.d.sync += halted.eq(1)
                m.next = "stop"
            with m.State("stop"), m.If(dma.idle):
                m.d.comb += control.finish.eq(1)
                m.next = "idle"
        idle = fsm.ongoing("idle")
        with m.If(dma.error & ~idle & (report.status == Status.OK)):
            m.d.sync += report.status.eq(Status.BUS_ERROR)

        self._count(m, report, idle & control.start, ~idle, core.result & ~halted)
        return m

    def _misaligned(self, m: Module, args: Any) -> Value:
        misaligned = Signal()
        pointers = [register for register in self.registers.arguments if register.pointer]
        m.d.sync += misaligned.eq(
            Cat(args[p.name][: exact_log2(p.alignment)] for p in pointers).any()
        )
        return misaligned

    def _count(self, m: Module, report: Any, clear: Value, busy: Value, result: Value) -> None:
        # The carry into the upper part is found a cycle ahead, to keep each chain short.
        low, high = report.cycles[: COUNTER_BITS - 32], report.cycles[COUNTER_BITS - 32 :]
        carry = Signal()
        stamp = Signal()
        stamped = Signal()
        m.d.sync += stamp.eq(result)
        with m.If(busy):
            m.d.sync += [
                low.eq(low + 1),
                carry.eq(low == (1 << len(low)) - 2),
                high.eq(high + carry),
            ]
        with m.If(stamp):
            m.d.sync += [
                stamped.eq(1),
                report.first_result.eq(Mux(stamped, report.first_result, report.cycles)),
                report.last_result.eq(report.cycles),
            ]
        with m.If(clear):
            m.d.sync += Cat(report.cycles, report.first_result, report.last_result).eq(0)
            m.d.sync += [carry.eq(0), stamped.eq(0)]
