"""Top levels with the flat port names from which vendor tools infer AXI interfaces."""

from typing import Any

from amaranth.hdl import Cat, ClockDomain, Module, Shape
from amaranth.lib import wiring
from amaranth.lib.wiring import Component, In, Out, connect

from .counter import Counter
from .gearbox import stored_bytes, unpack
from .shell import Kernel
from .stream import Skid, moves

_CLOCKING = {"ap_clk": In(1), "ap_rst_n": In(1)}


def _clocked_module(top: Any) -> Module:
    m = Module()
    m.domains.sync = domain = ClockDomain()
    m.d.comb += [domain.clk.eq(top.ap_clk), domain.rst.eq(~top.ap_rst_n)]
    return m


class VitisKernel(Component):
    """A kernel with the ports of the Vitis RTL-kernel contract.

    They are `ap_clk`, `ap_rst_n` (synchronous, active low), `interrupt`, `s_axi_control_*`
    and `m_axi_gmem_*`.
    """

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._ports = [
            ("_".join(map(str, path)), member, signal)
            for path, member, signal in kernel.signature.flatten(kernel)
        ]
        super().__init__(_CLOCKING | {name: member for name, member, _ in self._ports})

    def elaborate(self, platform: Any) -> Module:
        m = _clocked_module(self)
        m.submodules.kernel = self.kernel
        for name, member, inner in self._ports:
            outer = getattr(self, name)
            m.d.comb += inner.eq(outer) if member.flow == In else outer.eq(inner)
        return m


class AxiStreamPipeline(Component):
    """A bare pipeline between AXI4-Stream ports, with `ap_clk` and `ap_rst_n`.

    A beat of `s_axis` holds one input beat of the pipeline: NHWC elements of 1 or 2 bytes, the
    first in the low bits. A beat of `m_axis` is one logit as an int32, with TLAST on an image's
    last. Latency: the pipeline's, plus 2.

    TLAST ends an image, so one bad frame can't shift those after it: a short frame is filled
    with zeros, and the excess of a long one is dropped. Either raises `framing_error` until
    reset. Each frame gives one frame of logits.
    """

    def __init__(self, pipeline: Any, *, image_elements: int, classes: int) -> None:
        self.pipeline = pipeline
        self.beat = pipeline.i.payload.shape()
        self.beats = image_elements // self.beat.length
        self.classes = classes
        width = 8 * stored_bytes(Shape.cast(self.beat.elem_shape)) * self.beat.length
        super().__init__(
            _CLOCKING
            | _axis("s_axis", In, width)
            | _axis("m_axis", Out, 32)
            | {"framing_error": Out(1)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = _clocked_module(self)
        m.submodules.inlet = inlet = Skid(self.beat)
        m.submodules.pipeline = pipeline = self.pipeline
        m.submodules.outlet = outlet = Skid(pipeline.o.payload.shape())
        connect(m, inlet.o, pipeline.i)
        connect(m, pipeline.o, outlet.i)

        last = Counter(m, self.beats, moves(inlet.i), "beat").last
        with m.FSM():
            with m.State("pass"):
                m.d.comb += [
                    inlet.i.valid.eq(self.s_axis_tvalid),
                    inlet.i.payload.eq(Cat(unpack(self.s_axis_tdata, self.beat.elem_shape))),
                    self.s_axis_tready.eq(inlet.i.ready),
                ]
                with m.If(moves(inlet.i) & (self.s_axis_tlast != last)):
                    m.d.sync += self.framing_error.eq(1)
                    with m.If(last):
                        m.next = "drop"
                    with m.Else():
                        m.next = "fill"
            with m.State("fill"):
                m.d.comb += inlet.i.valid.eq(1)
                with m.If(inlet.i.ready & last):
                    m.next = "pass"
            with m.State("drop"):
                m.d.comb += self.s_axis_tready.eq(1)
                with m.If(self.s_axis_tvalid & self.s_axis_tlast):
                    m.next = "pass"

        m.d.comb += [
            self.m_axis_tvalid.eq(outlet.o.valid),
            self.m_axis_tdata.eq(outlet.o.payload[0]),
            self.m_axis_tlast.eq(Counter(m, self.classes, moves(outlet.o), "logit").last),
            outlet.o.ready.eq(self.m_axis_tready),
        ]
        return m


def _axis(name: str, flow: wiring.Flow, width: int) -> dict[str, wiring.Member]:
    return {
        f"{name}_tvalid": flow(1),
        f"{name}_tready": flow.flip()(1),
        f"{name}_tdata": flow(width),
        f"{name}_tlast": flow(1),
    }
