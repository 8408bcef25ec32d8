"""Why a model can't be built."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...host.errors import InputError
from ..model.network import Node

_STATIC = "Quantize statically (QDQ or QOperator), or give the float model"
_BATCH_NORM = "Train with batch normalization, which folds into the weights"
_UNCONVERTED = "tf2onnx left this layer unconverted, as it does a grouped Conv2D. Go through TFLite"
_REMEDIES = {
    "ArgMax": "Export the model up to its scores; the kernel finds the largest itself",
    "BipolarQuant": "Use Quant with 2 to 8 bits",
    "ConvInteger": _STATIC,
    "DynamicQuantizeLinear": _STATIC,
    "MatMulInteger": _STATIC,
    "GatherND": "If this is an adaptive pool, give it a size that divides the image's",
    "InstanceNormalization": _BATCH_NORM,
    "LayerNormalization": _BATCH_NORM,
    "LRN": _BATCH_NORM,
    "MultiThreshold": "Give the QONNX file from before FINN's conversion",
    "PartitionedCall": _UNCONVERTED,
    "Resize": "Resize the images beforehand, or downsample with pooling or a stride",
    "StatefulPartitionedCall": _UNCONVERTED,
    "ZipMap": "Export without it (zipmap=False)",
}
_ANY_REMEDY = "Replace it with operators that docs/onnx.md lists, or add it as shown there"


class Unsupported(Exception):
    """Why a node can't be built, and what to do about it."""


class Misfit(Unsupported):
    """A fault of an input's shape. After an unsupported node, that shape is only a guess."""


class LayoutError(Misfit):
    def __init__(self) -> None:
        super().__init__(
            "its input is rearranged in a way that can't be streamed. Between layers, only crop, "
            "pad, stride or shift the image, reorder its channels, or flatten it"
        )


class UnknownOperator(Unsupported):
    def __init__(self, domain: str, op_type: str) -> None:
        where = f" of the domain {domain!r}" if domain else ""
        remedy = _REMEDIES.get(op_type, _ANY_REMEDY)
        super().__init__(f"this operator{where} is not supported. {remedy}")


@dataclass(frozen=True)
class Problem:
    name: str
    op_type: str
    reason: str  # with its remedy

    def __str__(self) -> str:
        return f"{self.op_type!r} node {self.name!r}: {self.reason}."


class UnsupportedModel(InputError):
    def __init__(self, problems: Sequence[Problem], nodes: Sequence[Node]) -> None:
        super().__init__("\n  ".join(["The model can't be built:", *map(str, problems)]))
        self.problems, self.nodes = tuple(problems), tuple(nodes)
