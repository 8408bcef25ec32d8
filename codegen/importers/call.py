"""One ONNX node, as the function that imports it sees it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx

from ...host.scaling import Shape
from ..layers import Geometry
from ..model.network import Operator
from . import limits
from .problems import Misfit, Unsupported
from .views import Builder, View


@dataclass(frozen=True, eq=False)
class Weights:
    """A constant that the model has quantized."""

    values: np.ndarray
    steps: np.ndarray  # each value's scale


Operand = View | Weights | np.ndarray
Importer = Callable[["Call"], Operand | Sequence[Operand]]

IMPORTERS: dict[tuple[str, str], Importer] = {}
ON_CONSTANTS: set[Importer] = set()

_REQUIRED: Any = object()


def imports(
    *op_types: str, domains: Sequence[str] = ("",), on_constants: bool = False
) -> Callable[[Importer], Importer]:
    """Register a function as the importer of these ONNX operators.

    A node whose inputs are all constant is folded instead, unless `on_constants` is set.
    """

    def register(importer: Importer) -> Importer:
        IMPORTERS.update({(domain, op): importer for domain in domains for op in op_types})
        if on_constants:
            ON_CONSTANTS.add(importer)
        return importer

    return register


@dataclass(frozen=True, eq=False)
class Call:
    """The batch is always 1. An attribute that the importer doesn't read is reported."""

    builder: Builder
    node: onnx.NodeProto
    op_type: str
    opset: int
    inputs: Sequence[Operand | None]
    attributes: dict[str, Any]
    read: set[str] = field(default_factory=set)

    def attribute(self, name: str, default: Any = _REQUIRED) -> Any:
        self.read.add(name)
        if name not in self.attributes and default is _REQUIRED:
            raise Unsupported(f"its attribute {name} is missing. Export the model again")
        return self.attributes.get(name, default)

    def require(self, name: str, *allowed: Any) -> Any:
        """An attribute that must have one of these values. The first is its default."""
        value = self.attribute(name, allowed[0])
        if value not in allowed:
            choices = " or ".join(map(repr, allowed))
            raise Unsupported(f"{name}={value!r} is not supported. Use {choices}")
        return value

    def operand(self, index: int) -> Operand | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def activation(self, index: int = 0) -> View:
        view = self.operand(index)
        if not isinstance(view, View):
            raise Unsupported(f"its input {index} must depend on the model's input")
        return self.builder.decode(view)

    def constant(self, index: int, default: Any = _REQUIRED) -> Any:
        operand = self.operand(index)
        if operand is None and default is not _REQUIRED:
            return default
        if operand is None or isinstance(operand, View):
            raise Unsupported(f"its input {index} must be a constant. Export it as an initializer")
        return operand.values if isinstance(operand, Weights) else operand

    def numbers(self, index: int, default: Any = _REQUIRED) -> np.ndarray:
        """A constant that must be finite, as float64."""
        values = np.asarray(self.constant(index, default), np.float64)
        if not values.size or not np.isfinite(values).all():
            raise Unsupported(f"its input {index} is empty, NaN or infinite. Check the training")
        return values

    def values(self) -> list[View | np.ndarray]:
        """Every input, as an activation or as numbers."""
        return [
            self.activation(index) if isinstance(operand, View) else self.numbers(index)
            for index, operand in enumerate(self.inputs)
        ]

    def setting(self, name: str, index: int, default: Any = _REQUIRED) -> Any:
        """What older opsets give as an attribute and newer ones as an input."""
        return self.attribute(name) if name in self.attributes else self.constant(index, default)

    def delegate(self, op_type: str, *inputs: Operand | None) -> View:
        """Import a standard operator with this node's attributes and other inputs."""
        result = IMPORTERS["", op_type](replace(self, op_type=op_type, inputs=inputs))
        if isinstance(result, Sequence):
            (result,) = result
        assert isinstance(result, View)
        return result

    def image(self, view: View) -> tuple[str, Shape]:
        """The tensor behind a view `[1, C, H, W]` or `[1, C, L]`, and its shape."""
        if view.ids.ndim not in (3, 4) or len(view.ids) != 1:
            raise Misfit(
                f"its input has shape {list(view.ids.shape)}. Only one 1-D or 2-D image at a time "
                "is supported; if the batch is fixed, export it as 1"
            )
        _, channels, *_, width = view.ids.shape
        ids = view.ids.reshape(channels, -1, width).transpose(1, 2, 0)
        self.builder.images.append(ids.shape)
        return self.builder.gather(ids, view.fill), ids.shape

    def layer(self, operator: Operator, source: str, shape: Shape, like: View) -> View:
        """Add a layer on an image, and view its result channels first, with the rank of `like`."""
        ids = self.builder.ids(self.builder.add(operator, (source,), shape)).transpose(2, 0, 1)
        return View(ids[np.newaxis] if like.ids.ndim == 4 else ids.transpose(1, 0, 2))

    def geometry(self, kernel: Sequence[int], view: View) -> Geometry:
        """The window that `strides`, `dilations`, `pads` and `auto_pad` describe."""
        size, rank = np.array(view.ids.shape[2:]), view.ids.ndim - 2
        stride, dilation = (
            np.array(self.attribute(n, [1] * rank)) for n in ("strides", "dilations")
        )
        pads = np.array(self.attribute("pads", [0] * 2 * rank))
        if {len(kernel), len(stride), len(dilation), len(pads) / 2} != {rank}:
            raise Unsupported(f"its window is not {rank}-D like its input. Export the model again")
        if min(*kernel, *stride, *dilation) < 1 or min(pads) < 0:
            raise Unsupported(
                "its kernel, strides and dilations must be positive, its pads 0 or more"
            )
        name = self.builder.label
        limits.check(f"The window of {name!r}", limits.check_shape(name, kernel), limits.MAX_WINDOW)
        largest = max(*stride, *dilation, *pads)
        limits.check(f"A stride, dilation or pad of {name!r}", largest, limits.MAX_WINDOW)
        mode = self.require("auto_pad", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", "")
        if mode.startswith("SAME"):
            span = (np.array(kernel) - 1) * dilation + 1
            total = np.maximum((-(-size // stride) - 1) * stride + span - size, 0)
            before = (total + (mode == "SAME_LOWER")) // 2
            pads = np.concatenate([before, total - before])
        elif mode == "VALID":
            pads = pads * 0

        def pair(values: Sequence[int] | np.ndarray, missing: int) -> tuple[int, int]:
            return int(values[0]) if rank == 2 else missing, int(values[-1])

        both = (*pair(pads[:rank], 0), *pair(pads[rank:], 0))
        geometry = Geometry(pair(kernel, 1), pair(stride, 1), pair(dilation, 1), both)
        windows = math.prod(geometry.output_size(*pair(size, 1))) * view.ids.shape[1]
        limits.check(
            f"The size of the windows of {name!r}", windows * math.prod(kernel), limits.MAX_WINDOWED
        )
        return geometry
