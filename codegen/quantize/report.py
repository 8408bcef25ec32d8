"""How far the integer model is from the float one."""

import math
from dataclasses import dataclass

import numpy as np

from ...host.manifest import LayerError
from ...host.progress import counted
from ..model.network import Network
from ..text import table
from .lower import Quantized

_EXACT_DB = 140.0  # about what float32 itself resolves


@dataclass(frozen=True)
class Report:
    rows: tuple[LayerError, ...]
    agreement: float  # the share of images on which both models predict the same class
    margin_to_noise: float  # in dB, of the differences between logits, which decide predictions
    images: int

    def worst(self, count: int = 3) -> list[LayerError]:
        """The layers that add the most noise."""

        def added(row: LayerError) -> float:
            return 10 ** (-row.signal_to_noise / 10) * (1 - 10 ** (-row.loss / 10))

        return sorted(self.rows, key=added, reverse=True)[:count]

    def table(self) -> str:
        columns = {"layer": "", "kind": "", "bits": "d", "signal/noise, dB": ".1f"}
        rows = [(row.name, row.kind, row.bits, row.signal_to_noise) for row in self.rows]
        return (
            f"{table(columns, rows)}\n"
            f"The integer and float models agree on {self.agreement:.1%} "
            f"of {self.images} calibration images."
        )


def compare(network: Network, quantized: Quantized, images: np.ndarray) -> Report:
    graph = quantized.graph
    power = {name: np.zeros(2) for name in network.by_name if name in graph.edges}
    expected, got = [], []
    for chunk in counted("Comparing with the float model", network.chunks(images)):
        entry = quantized.input.encode(chunk)
        codes = {graph.input_name: entry} | graph.trace(entry)
        for node, _, result in network.trace(network.input.values(chunk)):
            if node.name in power:
                edge = graph.edges[node.name]
                steps = codes[node.name].astype(np.float32) - edge.zero_point
                error = steps * edge.scales.astype(np.float32) - result
                power[node.name] += np.vdot(result, result), np.vdot(error, error)
            if node is network.nodes[-1]:
                expected.append(result.reshape(len(chunk), -1))
        got.append(codes[graph.nodes[-1].name].reshape(len(chunk), -1) * quantized.output.scale)

    ratios: dict[str, float] = {}
    rows = []
    for node in network.nodes:
        before = ratios[node.name] = min((ratios[name] for name in node.inputs), default=_EXACT_DB)
        if node.name in power:
            ratio = ratios[node.name] = _decibels(*power[node.name])
            bits = int(graph.edges[node.name].bits)
            rows.append(LayerError(node.name, node.operator.kind, bits, ratio, before - ratio))

    truth, logits = np.concatenate(expected).astype(np.float64), np.concatenate(got)
    # Float32 may split a tie that is exact in integers, so any of the tied classes agrees.
    chosen = np.take_along_axis(truth, logits.argmax(axis=1)[:, None], axis=1)[:, 0]
    agreement = float(np.isclose(chosen, truth.max(axis=1), rtol=1e-6, atol=0).mean())
    if truth.shape[1] > 1:
        truth, logits = (x - x.mean(axis=1, keepdims=True) for x in (truth, logits))
    # What all images share tells none from another, however large it is.
    signal = truth - truth.mean(axis=0) * (len(truth) > 1)
    margin = _decibels(np.square(signal).sum(), np.square(logits - truth).sum())
    return Report(tuple(rows), agreement, margin, len(images))


def _decibels(signal: float, noise: float) -> float:
    ratio = 10 * math.log10(max(signal, 1e-300) / noise) if noise else _EXACT_DB
    return min(max(ratio, -_EXACT_DB), _EXACT_DB)
