"""Max and Min. One operator from end to end: import, meaning, quantization, layer and circuit."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ....hdl.extremum import Compare
from ...circuit.chain import Chain, Target
from ...circuit.parts import adders
from ...importers.call import Call, imports
from ...importers.views import View
from ...layers import Affine, Edge, Layer, Reference
from ...layers.elementwise import side_by_side
from ...quantize import fixed_point, formats
from ...quantize.site import Site, Value
from ..network import Operator
from ..steps import Clip


@imports("Max", "Min")
def import_extremum(call: Call) -> View:
    builder, larger = call.builder, call.op_type == "Max"
    views = [call.activation(i) for i, x in enumerate(call.inputs) if isinstance(x, View)]
    result = functools.reduce(lambda a, b: builder.combine(Extremum(larger), a, b), views)
    for index, operand in enumerate(call.inputs):
        if not isinstance(operand, View):
            bound = call.numbers(index)
            if bound.size == 1:
                ends = (bound.item(), np.inf) if larger else (-np.inf, bound.item())
                result = builder.apply(result, Clip(*ends))
            else:
                clip = Clip(low=0.0) if larger else Clip(high=0.0)
                result = builder.scale(
                    builder.apply(builder.scale(result, 1, -bound), clip), 1, bound
                )
    return result


@dataclass(frozen=True)
class Extremum(Operator):
    larger: bool

    def run(self, *batches: np.ndarray) -> np.ndarray:
        return (np.maximum if self.larger else np.minimum)(*batches)

    def lower(self, site: Site) -> Value:
        # Codes compare only on one scale, so both inputs first move to a wide common format.
        ends = np.hstack([fixed_point.bounds([x.term], np.zeros(())) for x in site.inputs])
        unit = min(float(x.edge.scales.min()) for x in site.inputs)
        common = formats.covering(
            site.node.shape, (ends[0], ends[1]), unit, False, formats.MAX_BITS
        )
        operands = []
        for x in site.inputs:
            scales = np.full(x.edge.channels, common.edge.scales[0])
            edge = replace(common.edge, shape=x.edge.shape, scales=scales)
            operands.append(site.convert(x, replace(common, edge=edge)))
        winner = site.emit(Choose(self.larger), common, operands, suffix="choose")
        rounding, output = site.requantize([winner.term])
        return site.emit(Affine(rounding), output, [winner])


@dataclass(frozen=True, eq=False)
class Choose(Layer):
    """The larger or the smaller code of two inputs of the output's type, broadcast."""

    larger: bool

    def reference(self, inputs: tuple[Edge, ...], output: Edge) -> Reference:
        return np.maximum if self.larger else np.minimum

    def circuits(self, inputs: tuple[Edge, ...], output: Edge, target: Target) -> Iterator[Chain]:
        chain, spans = side_by_side(inputs, output, target, "compare")
        unit = Compare(len(spans) // 2, output.element, self.larger)
        parts = adders(2 * output.bits) * unit.lanes
        yield chain.through([unit], parts, spans, output.pixels, output.channels, "compare")
