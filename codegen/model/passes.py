"""Rewrites of the float graph. None changes what it computes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .network import Network, Node, Scaling
from .operators.conv import Conv
from .operators.elementwise import Add, Pointwise
from .operators.pool import MaxPool
from .operators.rearrange import Shift
from .prune import remove_dead_channels
from .steps import Finish, Function, Scale
from .tail import split_tail


def simplify(network: Network) -> Network:
    network = split_tail(network)
    for rule in (absorb_step, fold_scale_forward, fold_padding, move_stride_into_shift):
        network = _Editor(network).apply(rule)
        check(network)
    return check(remove_dead_channels(network))


def check(network: Network) -> Network:
    """Assert what every pass must keep true."""
    known: set[str] = set()
    for node in network.nodes:
        assert node.name not in known and known.issuperset(node.inputs), node.name
        if node.operator.scaling is Scaling.KEPT:
            assert node.finish.is_linear and node.finish.scale.is_identity, node.name
        known.add(node.name)
    return network


class _Editor:
    """Visits nodes in order. A rule may change earlier ones, and returns the node's successor:
    a new form of it, or the name of an earlier node that now gives its result."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.nodes: dict[str, Node] = {}
        self.readers = Counter(name for node in network.nodes for name in node.inputs)

    def source(self, node: Node) -> Node:
        return self.nodes[node.inputs[0]]

    def is_private(self, node: Node) -> bool:
        return self.readers[node.name] == 1

    def update(self, node: Node) -> None:
        self.nodes[node.name] = node

    def apply(self, rule: Callable[["_Editor", Node], Node | str]) -> Network:
        names: dict[str, str] = {}
        for original in self.network.nodes:
            node = replace(original, inputs=tuple(names[name] for name in original.inputs))
            result = rule(self, node)
            if isinstance(result, str):
                self.readers[result] += self.readers[node.name] - 1
                names[node.name] = result
            else:
                self.update(result)
                names[node.name] = node.name
        return self.network.ending_at(names[self.network.nodes[-1].name], self.nodes.values())


def absorb_step(editor: _Editor, node: Node) -> Node | str:
    """Fold biases, batch norms, clips and roundings into the layer before; join up tables."""
    if not isinstance(node.operator, Pointwise):
        return node
    step, source = node.operator.step, editor.source(node)
    if isinstance(step, Function):
        return _join_table(editor, node, step)

    owner = source
    if not isinstance(step, Scale) or (step.rank < 2 and (step.gain > 0).all()):
        while isinstance(owner.operator, MaxPool) and editor.is_private(owner):
            owner = editor.source(owner)  # a maximum commutes with any increasing step
    # A table that differed by channel would cost more than a layer of its own.
    finest = {Add: 3, Pointwise: 0}.get(type(owner.operator), 1)
    absorbs = editor.is_private(owner) and owner.operator.scaling is not Scaling.KEPT
    if absorbs and step.rank <= finest and (finish := owner.finish.then(step)):
        editor.update(replace(owner, finish=finish))
        return source.name
    return replace(node, operator=Add(), finish=Finish().then(step))


def _join_table(editor: _Editor, node: Node, function: Function) -> Node:
    source = editor.source(node)
    finish = source.finish
    if not editor.is_private(source) or finish.scale.rank:
        return node
    if isinstance(source.operator, Pointwise):
        first = source.operator.step
        joined = Function(lambda x: function(finish(first(x))), max(first.rank, function.rank))
    elif source.operator == Add() and not finish.grid:
        joined = Function(lambda x: function(finish(x)), function.rank)
    else:
        return node
    return replace(node, operator=Pointwise(joined), inputs=source.inputs)


def fold_scale_forward(editor: _Editor, node: Node) -> Node:
    """Fold a scaling that follows an activation into the float weights that read it."""
    conv = node.operator
    if not isinstance(conv, Conv) or conv.steps is not None:
        return node
    source = editor.source(node)
    if source.operator != Add() or not source.finish.is_linear:
        return node
    scale = source.finish.scale
    is_dense = conv.groups == 1 and conv.geometry.covers(*source.shape[:2])
    if (scale.rank > 1 and not is_dense) or (scale.bias.any() and any(conv.geometry.pads)):
        return node
    gain, bias = (x if is_dense else conv.per_weight(x) for x in (scale.gain, scale.bias))
    after = node.finish.scale
    added = (conv.weights * bias).sum(axis=(1, 2, 3))
    finish = replace(node.finish, scale=Scale.of(after.gain, after.bias + after.gain * added))
    folded = replace(conv, weights=conv.weights * gain)
    return replace(node, operator=folded, inputs=source.inputs, finish=finish)


def fold_padding(editor: _Editor, node: Node) -> Node:
    """A shift that only pads becomes the padding of the convolution after it."""
    conv = node.operator
    if not isinstance(conv, Conv) or not isinstance(shift := editor.source(node).operator, Shift):
        return node
    source = editor.source(node)
    before = -shift.offsets[0]
    pads = np.concatenate(
        [before, np.subtract(shift.size, editor.source(source).shape[:2]) - before]
    )
    if shift.stride != (1, 1) or np.ptp(shift.offsets, axis=0).any() or (pads < 0).any():
        return node
    geometry = replace(conv.geometry, pads=tuple((pads + conv.geometry.pads).tolist()))
    return replace(node, operator=replace(conv, geometry=geometry), inputs=source.inputs)


def move_stride_into_shift(editor: _Editor, node: Node) -> Node:
    """A shift need not deliver the pixels that a strided 1×1 convolution drops."""
    conv = node.operator
    if not isinstance(conv, Conv) or conv.geometry.kernel != (1, 1) or any(conv.geometry.pads):
        return node
    source = editor.source(node)
    if not isinstance(shift := source.operator, Shift) or not editor.is_private(source):
        return node
    stride = tuple(np.multiply(shift.stride, conv.geometry.stride).tolist())
    strided = replace(shift, size=node.shape[:2], stride=stride)
    editor.update(replace(source, operator=strided, shape=(*node.shape[:2], source.shape[2])))
    return replace(node, operator=replace(conv, geometry=replace(conv.geometry, stride=(1, 1))))
