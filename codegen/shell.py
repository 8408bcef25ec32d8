"""What a simulator needs to know of the kernel shell: its buses, and the loss that it computes."""

from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Shape
from amaranth.lib import wiring

from ..hdl.axi import axi4, axi4_lite
from ..hdl.loss import CrossEntropy
from ..hdl.registers import ADDRESS_BITS
from .graph import Graph

REGISTER_BYTES = 1 << ADDRESS_BITS


@dataclass(frozen=True)
class Port:
    name: str
    width: int
    from_kernel: bool


def bus_ports(bus_width: int) -> dict[str, list[Port]]:
    """The signals of `s_axi_control` and `m_axi_gmem`."""
    buses = {"control": axi4_lite(ADDRESS_BITS).flip(), "gmem": axi4(bus_width)}
    return {
        bus: [
            Port(name, port.shape, port.flow == wiring.Out) for name, port in ports.members.items()
        ]
        for bus, ports in buses.items()
    }


def loss_sum(graph: Graph, scale: float, logits: np.ndarray, targets: np.ndarray) -> int:
    """The `loss_sum` register after a batch, bit for bit."""
    loss = CrossEntropy(logits.shape[1], Shape(graph.output.bits, graph.output.signed), scale)
    return int(loss.compute(logits, targets).sum())
