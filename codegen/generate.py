"""From a trained classifier to a bundle."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from ..hdl.axi import BUS_WIDTHS
from ..hdl.classifier import REGISTERS
from ..hdl.loss import LOSS_FRACTION_BITS
from ..host.data import Source
from ..host.errors import InputError
from ..host.manifest import Classifier, Manifest, Quantization
from ..host.progress import waiting
from .bundle import KernelDesign, check_destination, write_bundle
from .compile import Compiled, Model, compile_model
from .plan import Device, Plan, plan
from .quantize.report import Report
from .report import write_report
from .rtl import PIPELINE_PATH, classifier_rtl
from .verilog_names import check_module_name

MODEL_FILE = "model.npz"
_SECONDS_PER_FLIP_FLOP = 1e-4  # to write the Verilog; only for the progress bar


@dataclass(frozen=True)
class Generated:
    path: Path
    manifest: Manifest
    plan: Plan
    compiled: Compiled

    @property
    def report(self) -> Report | None:
        """The quantization error, layer by layer; None without calibration data."""
        return self.compiled.report


def generate(
    model: Model,
    output: str | PathLike[str],
    *,
    calibration: Source | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    raw_pixels: bool = False,
    layout: str | None = None,
    cycles_per_image: int | None = None,
    device: str | PathLike[str] | Device | None = None,
    bus_width: int = 128,
    name: str = "shift",
    min_agreement: float = 0.95,
) -> Generated:
    """Quantize an ONNX model or a shiftNet folder, plan its hardware, and write the bundle.

    A float model needs `calibration` inputs. `mean` and `std`, or `raw_pixels`, say what 8-bit
    images mean. The design meets `cycles_per_image`, or is the fastest that fits `device`.
    """
    _check_options(output, name, bus_width)
    compiled = compile_model(
        model,
        calibration=calibration,
        mean=mean,
        std=std,
        raw_pixels=raw_pixels,
        layout=layout,
        min_agreement=min_agreement,
    )
    return generate_compiled(
        compiled,
        output,
        cycles_per_image=cycles_per_image,
        device=device,
        bus_width=bus_width,
        name=name,
    )


def generate_compiled(
    compiled: Compiled,
    output: str | PathLike[str],
    *,
    cycles_per_image: int | None = None,
    device: str | PathLike[str] | Device | None = None,
    bus_width: int = 128,
    name: str = "shift",
) -> Generated:
    """The second half of `generate`, for several designs of one integer model."""
    _check_options(output, name, bus_width)
    graph = compiled.graph
    chosen = plan(graph, cycles_per_image=cycles_per_image, device=device, bus_width=bus_width)
    with waiting("Writing Verilog", 2 + _SECONDS_PER_FLIP_FLOP * chosen.resources.ff):
        rtl = classifier_rtl(
            chosen.build(),
            name,
            image_elements=math.prod(graph.input.shape),
            classes=compiled.output.classes,
            logit_scale=compiled.output.scale,
            bus_width=bus_width,
        )

    def add_files(folder: Path) -> None:
        graph.save(folder / MODEL_FILE)
        write_report(folder, folder / "report.html")

    design = KernelDesign(name, REGISTERS, bus_width, rtl, classifier=_describe(compiled, chosen))
    return Generated(Path(output), write_bundle(output, [design], add_files), chosen, compiled)


def _check_options(output: str | PathLike[str], name: str, bus_width: int) -> None:
    """Refuse at once what would otherwise fail after the slow steps."""
    check_destination(output)
    check_module_name(name)
    if bus_width not in BUS_WIDTHS:
        raise InputError(f"The bus can't be {bus_width} bits wide. Choose one of {BUS_WIDTHS}.")


def _describe(compiled: Compiled, chosen: Plan) -> Classifier:
    report = compiled.report
    return Classifier(
        model=MODEL_FILE,
        input=compiled.input,
        output=compiled.output,
        loss_fraction_bits=LOSS_FRACTION_BITS,
        cycles_per_image=chosen.cycles_per_image,
        latency_cycles=chosen.latency_cycles,
        device=chosen.device.name if chosen.device else None,
        layers=chosen.rows,
        quantization=report and Quantization(report.images, report.agreement, report.rows),
        probe_scope=PIPELINE_PATH,
        probes=chosen.probes,
    )
