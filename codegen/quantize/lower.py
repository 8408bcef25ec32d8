"""Quantization: each float node in turn becomes integer layers."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...host.errors import InputError
from ...host.progress import counted
from ...host.scaling import InputRule, OutputRule
from .. import graph
from ..graph import Graph
from ..model.network import Network, Node
from ..model.operators.elementwise import Add
from . import formats
from .formats import Format, Range
from .policy import Policy
from .site import Site, Value


@dataclass(frozen=True, eq=False)
class Quantized:
    graph: Graph
    input: InputRule
    output: OutputRule


def lower(policy: Policy, images: np.ndarray | None, input_range: Range) -> Quantized:
    """The integer form of `policy.network`. Weights are rounded to suit `images`."""
    network = policy.network
    values: dict[str, Value] = {}
    nodes = []
    first = network.nodes[0]
    entry = first.operator.lower(Site(first, (), policy, input_range))
    rule = _input_rule(network, entry.format)
    if policy.statistics and images is not None:
        entry = replace(entry, samples=rule.encode(images))
    values[first.name] = entry
    policy.settle(first, entry.edge.scales)

    for node in counted("Quantizing", network.nodes[1:]):
        site = Site(node, [values[name] for name in node.inputs], policy, input_range)
        try:
            values[node.name] = node.operator.lower(site)
            if values[node.name].edge.bits > formats.MAX_BITS and node is not network.nodes[-1]:
                raise InputError(f"it needs over {formats.MAX_BITS} bits; quantize its inputs")
        except InputError as error:
            raise InputError(f"Layer {node.name!r} can't be built: {error}.") from error
        policy.settle(node, values[node.name].edge.scales)
        nodes += site.emitted
        for name in set(node.inputs):
            if network.readers[name][-1] is node:
                del values[name]

    last = values[network.nodes[-1].name]
    if not nodes or not _are_logits(last.format):
        nodes += _widen(last, policy, input_range)
    logits = nodes[-1].output
    output = OutputRule(math.prod(logits.shape), float(logits.scales[0]), network.tail)
    return Quantized(Graph(first.name, entry.edge, tuple(nodes)), rule, output)


def _are_logits(candidate: Format) -> bool:
    edge = candidate.edge
    plain = edge.signed and not edge.zero_point and np.ptp(edge.scales) == 0
    return bool(plain and edge.bits >= formats.LOGIT_BITS)


def _widen(value: Value, policy: Policy, input_range: Range) -> list[graph.Node]:
    """A last layer that brings `value` to the format of logits."""
    name = f"{value.name}_logits"
    while name in policy.network.by_name:
        name += "_"
    node = Node(name, Add(), (policy.network.nodes[-1].name,), value.edge.shape)
    longer = replace(policy.network, nodes=(*policy.network.nodes, node))
    site = Site(
        node, [replace(value, samples=None)], Policy(longer, {}, policy.precision), input_range
    )
    node.operator.lower(site)
    return site.emitted


def _input_rule(network: Network, entry: Format) -> InputRule:
    finish, edge = network.nodes[0].finish, entry.edge
    # Rounding half to even one code higher sends ties to odd codes.
    odd = bool(finish.grid and finish.grid.ties_to_odd)
    gain, bias, scale = (
        tuple(np.broadcast_to(array, edge.channels).astype(np.float32).tolist())
        for array in (finish.scale.gain, finish.scale.bias + odd * edge.scales, edge.scales)
    )
    zero_point = edge.zero_point - odd
    return InputRule(network.input, gain, bias, scale, zero_point, *entry.codes, entry.dtype.name)
