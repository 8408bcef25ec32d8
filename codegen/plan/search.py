"""Which rate to design for."""

import bisect
import functools
import math
from dataclasses import replace

from ...hdl.gearbox import stored_bytes
from ...hdl.loss import CrossEntropy
from ...host.errors import InputError
from ..graph import Graph
from .design import Design, TooFastError, design
from .device import LUT_SHARE, Device

# Products a cycle of a design that Verilator builds in about a minute.
_DEFAULT_LANES = 1500
_MOST_CYCLES = 1 << 31


def find_design(graph: Graph, cycles: int | None, device: Device | None, bus_width: int) -> Design:
    """The design for `cycles`; else the fastest that fits; else one of the default size."""
    if device and cycles is None:
        device = replace(device, lut=round(device.lut * min(1, device.fill / LUT_SHARE)))
    search = _Search(graph, device, bus_width)
    if cycles is None:
        default = 1 if device else search.macs // _DEFAULT_LANES
        return search.fastest(default)
    if not 0 < cycles <= _MOST_CYCLES:
        raise InputError(f"--cycles-per-image must be from 1 to {_MOST_CYCLES:,}, not {cycles}.")
    outcome = search.attempt(cycles)
    if isinstance(outcome, Design):
        return outcome
    nearest = search.fastest(cycles).cycles
    raise InputError(
        f"{cycles:,} cycles an image can't be met: {outcome}. "
        f"The nearest rate that can is --cycles-per-image {nearest}."
    )


class _Search:
    def __init__(self, graph: Graph, device: Device | None, bus_width: int) -> None:
        self._graph, self._device = graph, device
        self.macs = sum(node.layer.macs(node.output) for node in graph.nodes)
        source, classes = graph.input, graph.output.pixels * graph.output.channels
        image_bits = source.pixels * source.channels * stored_bytes(source.element) * 8
        try:
            loss = CrossEntropy(classes, graph.output.element, float(graph.output.scales.max()))
        except ValueError as error:
            raise InputError(f"{error}. Check the weights, and --mean and --std.") from None
        words = -(-image_bits // bus_width)
        self._floors = {
            f"a {bus_width}-bit bus (see --bus-width) reads an image in": words,
            f"the loss head scores {classes} classes in": loss.cycles_per_image,
        }
        self.attempt = functools.cache(self._attempt)

    def _attempt(self, cycles: int) -> Design | str:
        """A design, or why there is none."""
        reason, floor = max(self._floors.items(), key=lambda item: item[1])
        if cycles < floor:
            return f"{reason} {floor:,}"
        try:
            found = design(self._graph, cycles, self._device, floor)
        except TooFastError as error:
            return f"layer {error.layer!r} can't take more than a row of pixels a cycle"
        if self._device and (short := self._device.shortages(found.cautious_resources)):
            return f"on {self._device.name} it needs about {' and '.join(short)}"
        return found

    def fastest(self, least: int) -> Design:
        """The first design that works, at `least` cycles or more."""
        rates = self._rates(max(least, self._arithmetic_floor(), *self._floors.values()))
        # Gallop, then bisect: the answer is usually near the start.
        low, high, reach = 0, 0, 1
        while isinstance(outcome := self.attempt(rates[high]), str):
            if high == len(rates) - 1:
                raise InputError(
                    f"The model fits at no rate: even at {rates[high]:,} cycles, {outcome}. "
                    "Choose a larger device or a smaller model."
                )
            low, high, reach = high + 1, min(high + reach, len(rates) - 1), reach * 2
        first = bisect.bisect_left(
            rates, True, low, high, key=lambda r: isinstance(self.attempt(r), Design)
        )
        found = self.attempt(rates[first])
        assert isinstance(found, Design)
        return found

    def _arithmetic_floor(self) -> int:
        """No device does more than two products a multiplier and one in two dozen LUTs."""
        if self._device is None:
            return 1
        limits = self._device.limits
        return int(self.macs / (2 * limits.dsp + limits.lut / 24 + 1))

    def _rates(self, least: int) -> list[int]:
        """Whole numbers of cycles a pixel of the largest images, or of pixels a cycle."""
        pixels = max(edge.pixels for edge in self._graph.edges.values())
        heaviest = max(node.layer.macs(node.output) for node in self._graph.nodes)
        elements = max(edge.pixels * edge.channels for edge in self._graph.edges.values())
        multiples = {m << n for m in (4, 5, 6, 7) for n in range(30)} | {1, 2, 3}
        rates = {pixels * m for m in multiples} | {math.ceil(pixels / m) for m in multiples}
        slowest = max(2 * least, 2 * heaviest, 4 * elements)
        return sorted({slowest} | {rate for rate in rates if least <= rate < slowest})
