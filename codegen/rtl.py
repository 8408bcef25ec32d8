"""The files of a classifier bundle's `rtl/` folder."""

from typing import Any

from amaranth.hdl import ClockSignal, Instance, Module, Signal

from ..hdl.classifier import Classifier
from ..hdl.shell import Kernel
from ..hdl.stream import Processor
from ..hdl.vendor import AxiStreamPipeline
from .verilog import kernel_verilog, to_verilog

PIPELINE_PATH = "kernel.core.pipeline.bare"
"""The instance of the pipeline, which holds the probes, below the kernel's top module."""


def classifier_rtl(
    pipeline: Any,
    name: str,
    *,
    image_elements: int,
    classes: int,
    logit_scale: float,
    bus_width: int = 128,
) -> dict[str, str]:
    """File names and texts for the modules `name`, `name_axis` and `name_pipeline`.

    The first is the kernel, the second has AXI4-Stream ports, and both instantiate the third.
    """
    bare, axis = f"{name}_pipeline", f"{name}_axis"
    sizes = {"image_elements": image_elements, "classes": classes}
    core = Classifier(
        _Emitted(pipeline, bare), **sizes, logit_scale=logit_scale, bus_width=bus_width
    )
    return kernel_verilog(Kernel(core), name) | {
        f"{axis}.v": to_verilog(AxiStreamPipeline(_Emitted(pipeline, bare), **sizes), axis),
        f"{bare}.v": to_verilog(pipeline, bare),
    }


class _Emitted(Processor):
    """Stands for a pipeline that was emitted by itself, as the Verilog module `module`."""

    def __init__(self, pipeline: Any, module: str) -> None:
        self.module = module
        super().__init__(pipeline.i.payload.shape(), pipeline.o.payload.shape())

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        # A `ResetInserter` can't reach into an instance, but it does reach this register.
        resetting = Signal(init=1)
        ready = Signal()
        valid = Signal()
        m.d.sync += resetting.eq(0)
        m.d.comb += [self.i.ready.eq(ready & ~resetting), self.o.valid.eq(valid & ~resetting)]
        m.submodules.bare = Instance(
            self.module,
            i_clk=ClockSignal(),
            i_rst=resetting,
            i_i__valid=self.i.valid,
            i_i__payload=self.i.payload,
            o_i__ready=ready,
            o_o__valid=valid,
            o_o__payload=self.o.payload,
            i_o__ready=self.o.ready,
        )
        return m
