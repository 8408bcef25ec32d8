"""Dead channels, found from the weights alone: a channel that data seldom wakes is kept."""

from dataclasses import replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from .network import Network, Node
from .operators.conv import Conv
from .steps import Scale

# A channel that adds less than this share of the strongest one's is lost in float32 rounding.
_NEGLIGIBLE = 1e-7


def remove_dead_channels(network: Network) -> Network:
    """Drop channels that are always zero or never read. In a residual chain, where a channel
    may be dead in some layers only, its weights there become exact zeros."""
    bundles = DisjointSet(network.by_name)
    for node in network.nodes:
        if _carries_channels(network, node):
            for name in node.inputs:
                bundles.merge(node.name, name)

    nodes = dict(network.by_name)
    order = {name: position for position, name in enumerate(nodes)}
    for names in bundles.subsets():
        members = [nodes[name] for name in sorted(names, key=order.__getitem__)]
        writers = [node for node in members if not _carries_channels(network, node)]
        readers = {r.name: r for name in names for r in network.readers[name]}.values()
        readers = [reader for reader in readers if not _carries_channels(network, reader)]
        if network.nodes[-1].name not in names and all(map(_is_float_dense, writers + readers)):
            _prune(nodes, members, [reader.name for reader in readers])
    return replace(network, nodes=tuple(nodes.values()))


def _is_float_dense(node: Node) -> bool:
    conv = node.operator
    is_plain = isinstance(conv, Conv) and conv.groups == 1 and conv.steps is None
    return is_plain and not node.finish.grid


def _carries_channels(network: Network, node: Node) -> bool:
    """Whether each channel stays itself through `node`, and zero stays zero."""
    finish = node.finish
    return (
        node.operator.keep(np.arange(node.shape[2])) is not None
        and finish.scale.is_identity
        and finish.clip.low <= 0 <= finish.clip.high
        and not finish.grid
        and all(network.by_name[name].shape[2] == node.shape[2] for name in node.inputs)
    )


def _weights(node: Node) -> np.ndarray:
    assert isinstance(node.operator, Conv)
    return node.operator.weights * np.reshape(node.finish.scale.gain, (-1, 1, 1, 1))


def _with_weights(node: Node, weights: np.ndarray, bias: np.ndarray) -> Node:
    assert isinstance(node.operator, Conv)
    return replace(
        node,
        operator=replace(node.operator, weights=weights),
        shape=(*node.shape[:2], len(weights)),
        finish=replace(node.finish, scale=Scale.of(1, bias)),
    )


def _prune(nodes: dict[str, Node], members: list[Node], readers: list[str]) -> None:
    """Prune one bundle: tensors whose channels correspond, and the convolutions that read them."""
    uses = [np.abs(_weights(nodes[name])).max(axis=(1, 2)) for name in readers]
    use = np.max([rows.max(axis=0) for rows in uses], axis=0)
    live: dict[str, np.ndarray] = {}
    for node in members:
        if isinstance(node.operator, Conv):
            resting = np.abs(node.finish(np.zeros(node.shape[2])))
            size = np.abs(_weights(node)).sum(axis=(1, 2, 3)) + resting
            effect = size * use
            live[node.name] = effect > _NEGLIGIBLE * effect.max()
        else:
            live[node.name] = np.any([live[name] for name in node.inputs], axis=0)
    kept = np.flatnonzero(np.any(list(live.values()), axis=0))
    if not len(kept):
        return

    for member in members:
        node, alive = nodes[member.name], live[member.name]
        if isinstance(node.operator, Conv):
            weights = _weights(node) * alive.reshape(-1, 1, 1, 1)
            bias = node.finish.scale.bias * alive
            nodes[node.name] = _with_weights(node, weights[kept], bias[kept])
        else:
            narrowed = node.operator.keep(kept)
            nodes[node.name] = replace(node, operator=narrowed, shape=(*node.shape[:2], len(kept)))
    for name in readers:
        node = nodes[name]
        weights = _weights(node) * live[node.inputs[0]]
        nodes[name] = _with_weights(node, weights[..., kept], node.finish.scale.bias)
