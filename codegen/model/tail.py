"""The model's last element-wise steps, which the driver finishes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...host.scaling import TailStep
from .network import Network, Node
from .operators.elementwise import Pointwise
from .steps import Clip, Function, Grid, Scale, Step, spans_classes


def split_tail(network: Network) -> Network:
    """Leave the last element-wise steps to the driver, if they keep the order of the logits."""
    chain: list[tuple[Node, Step]] = []
    node = network.nodes[-1]
    while isinstance(node.operator, Pointwise) and _in_driver(node.operator.step):
        chain.insert(0, (node, node.operator.step))
        node = network.by_name[node.inputs[0]]
    steps = [step for _, step in chain]
    softmax = next((i for i, step in enumerate(steps) if spans_classes(step)), len(steps))
    reversals = [i for i, s in enumerate(steps[:softmax]) if isinstance(s, Scale) and s.gain <= 0]
    # Hardware keeps what its last rounding does for free.
    start = max(reversals, default=-1) + 1
    while start < softmax and not isinstance(steps[start], Function):
        if start and isinstance(steps[start], Scale) and isinstance(steps[start - 1], Grid):
            break
        start += 1

    tail = tuple(part for step in steps[start:] for part in _in_driver(step))
    return replace(network.ending_at(chain[start - 1][0].name if start else node.name), tail=tail)


def stranded_softmaxes(nodes: Sequence[Node]) -> list[Node]:
    """Those whose result goes on to hardware. Only the driver can compute one."""
    feeds_hardware: set[str] = set()
    stranded = []
    for node in reversed(nodes):
        step = node.operator.step if isinstance(node.operator, Pointwise) else None
        if node.name in feeds_hardware or not (step and _in_driver(step)):
            feeds_hardware.update(node.inputs)
        if node.name in feeds_hardware and step and spans_classes(step):
            stranded.insert(0, node)
    return stranded


def _in_driver(step: Step) -> list[TailStep]:
    largest = float(np.finfo(np.float64).max)  # JSON has no infinity
    match step:
        case Scale(gain, bias) if not step.rank:
            return [TailStep("scale", float(gain), float(bias))]
        case Clip(low, high):
            return [TailStep("clip", max(low, -largest), min(high, largest))]
        case Grid(scale, zero, low, high) if not step.rank:
            ends = (float((code - zero) * scale) for code in (low, high))
            return [TailStep("round", float(scale)), TailStep("clip", *ends)]
        case Function(tail=TailStep() as tail):
            return [tail]
    return []
