"""Max and Min. One operator from end to end: import, meaning, quantization, layer and circuit."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....hdl.extremum import Compare
from ...circuit.chain import Chain, Target
from ...circuit.parts import adders
from ...importers.call import Call, imports
from ...importers.views import View
from ...layers import Affine, Edge, Layer, Reference
from ...layers.elementwise import side_by_side
from ...quantize.site import Site, Value
from ..network import Operator
from ..steps import Clip


@imports("Max", "Min")
def import_extremum(call: Call) -> View:
    builder, larger = call.builder, call.op_type == "Max"
    values = call.values()
    views = [x for x in values if isinstance(x, View)]
    result = functools.reduce(lambda a, b: builder.combine(Extremum(larger), a, b), views)

    def clipped(view: View, end: float) -> View:
        return builder.apply(view, Clip(low=end) if larger else Clip(high=end))

    for bound in (x for x in values if not isinstance(x, View)):
        if bound.size == 1:
            result = clipped(result, bound.item())
        else:
            result = builder.scale(clipped(builder.scale(result, 1, -bound), 0.0), 1, bound)
    return result


@dataclass(frozen=True)
class Extremum(Operator):
    larger: bool

    def run(self, *batches: np.ndarray) -> np.ndarray:
        return (np.maximum if self.larger else np.minimum)(*batches)

    def lower(self, site: Site) -> Value:
        operands = site.inputs_on_one_scale()  # or their codes would not compare
        winner = site.move(Choose(self.larger), operands[0].edge.scales, operands, "choose")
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
