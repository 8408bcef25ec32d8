"""Operators that work element by element."""

import functools
from dataclasses import dataclass

import numpy as np

from ... import layers
from ...quantize.fixed_point import Term
from ...quantize.formats import Format
from ...quantize.site import Site, Value
from ..network import Operator, Scaling
from ..steps import Function, Step

TABLE_BITS = 12  # the widest input of a table


@dataclass(frozen=True)
class Add(Operator):
    """`Σ sign × input`. With one input it only carries its node's `Finish`."""

    signs: tuple[int, ...] = (1,)
    scaling = Scaling.TIED

    @property
    def kind(self) -> str:
        return "Add" if len(self.signs) > 1 else "Rescale"

    def run(self, *batches: np.ndarray) -> np.ndarray:
        signed = (x if sign > 0 else -x for sign, x in zip(self.signs, batches, strict=True))
        return functools.reduce(np.add, signed)

    def keep(self, channels: np.ndarray) -> Operator:
        return self

    def lower(self, site: Site) -> Value:
        terms = [x.term.times(sign) for sign, x in zip(self.signs, site.inputs, strict=True)]
        rounding, output = site.requantize(terms)
        if len(terms) == 1 and site.changes_nothing(rounding, output):
            return site.inputs[0]
        return site.emit(layers.Affine(rounding), output)


@dataclass(frozen=True)
class Multiply(Operator):
    def run(self, *batches: np.ndarray) -> np.ndarray:
        return batches[0] * batches[1]

    def lower(self, site: Site) -> Value:
        a, b = (value.term for value in site.inputs)
        corners = np.outer(np.array([a.low, a.high]), np.array([b.low, b.high]))
        product = Term(a.unit * b.unit, 0, corners.min(), corners.max())
        rounding, output = site.requantize([product])
        return site.emit(layers.Multiply(rounding), output)


@dataclass(frozen=True, eq=False)
class Pointwise(Operator):
    """One step. Those that no `Finish` can absorb become tables."""

    step: Step

    @property
    def kind(self) -> str:
        return "Table" if isinstance(self.step, Function) else type(self.step).__name__

    @property
    def wants_one_scale(self) -> bool:
        return self.step.rank == 0

    def run(self, *batches: np.ndarray) -> np.ndarray:
        return self.step(batches[0])

    def lower(self, site: Site) -> Value:
        (source,) = site.inputs
        values = self._values(site, source)
        if source.edge.bits > TABLE_BITS:
            source = _narrow(site, source, values)
            values = self._values(site, source)
        output = site.choose((values.min(axis=0), values.max(axis=0)), one_scale=True)
        codes = np.rint(values / output.edge.scales) + output.edge.zero_point
        table = codes.clip(*output.codes).astype(np.int64).T
        shared = (table == table[0]).all()
        return site.emit(layers.Lookup(table[:1] if shared else table), output, [source])

    def _values(self, site: Site, source: Value) -> np.ndarray:
        """The function at each code of the input's type, `[codes, 1 or C]`."""
        edge = source.edge
        codes = np.arange(edge.low, edge.high + 1).clip(*source.format.codes)
        scales = edge.scales[:1] if np.ptp(edge.scales) == 0 else edge.scales
        values = site.node.finish(self.step(np.outer(codes - edge.zero_point, scales)))
        finite = values[np.isfinite(values)]
        low, high = finite.min(initial=0), finite.max(initial=0)
        return np.nan_to_num(values, nan=0, neginf=low, posinf=high)


def _narrow(site: Site, source: Value, values: np.ndarray) -> Value:
    """`source` in few enough bits for a table, spent where the function isn't flat."""
    edge = source.edge
    changes = np.flatnonzero(np.diff(values, axis=0).any(axis=1)) + edge.low - edge.zero_point
    low, high = int(changes.min(initial=0)), int(changes.max(initial=0)) + 1
    drop = 1 << max(0, (high - low + 2).bit_length() - TABLE_BITS)
    first, last = low // drop, -(-high // drop)
    output = Format.holding(edge.shape, edge.scales * drop, -first, 0, last - first)
    return site.convert(source, output)
