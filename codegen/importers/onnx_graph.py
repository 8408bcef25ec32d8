"""From an ONNX graph to the float graph, collecting every reason why it can't be built."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ...host.errors import InputError
from ...host.scaling import ModelInput
from ..model import operators
from ..model.network import Input, Network, Scaling
from ..model.operators.elementwise import Pointwise
from ..model.tail import stranded_softmaxes
from . import constants, limits, onnx_file, onnx_input
from .call import IMPORTERS, ON_CONSTANTS, Call, Operand, Weights
from .problems import Misfit, Problem, UnknownOperator, Unsupported, UnsupportedModel
from .views import Builder, View


def import_onnx(model: onnx.ModelProto, folder: Path | None, layout: str | None = None) -> Network:
    """Read `model`. ONNX doesn't say which input axis holds the channels, so each reading is
    tried, and the one that needs the least rearranging wins. `layout` settles a tie."""
    operators.discover()
    opset = onnx_file.opset(model)
    graph = onnx_file.inlined(model).graph
    stored = {tensor.name for tensor in graph.initializer}
    name, batch, readings = onnx_input.readings(graph, stored, layout)
    if len(graph.output) != 1:
        names = [output.name for output in graph.output]
        raise InputError(f"The model has the outputs {names}. Export it with the scores alone.")

    walks: list[_Walk] = []
    for reading in readings:
        walks.append(walk := _Walk(opset, folder, batch, name, reading))
        walk.run(graph)
        if not walk.problems and not walk.rearranges_input:
            break
        # A flat input that the model reshapes is best taken as the image that it becomes.
        for shape in walk.builder.images[:1] if len(walks) == 1 else ():
            if math.prod(shape) == math.prod(reading.shape) and len(reading.declared) == 1:
                readings += [replace(reading, shape=shape, channels_first=c) for c in (True, False)]
    best = min(walks, key=lambda walk: walk.cost)
    whole = Network(best.reading, tuple(best.builder.nodes.values()))
    network = whole if best.problems else whole.ending_at(best.output)
    reason = "it is supported only at the end of the model. Export the model up to its logits"
    stranded = [Problem(node.name, "Softmax", reason) for node in stranded_softmaxes(network.nodes)]
    if best.problems or stranded:
        raise UnsupportedModel(best.problems + stranded, whole.nodes)
    return network


class _Walk:
    """One pass over the graph, with one reading of its input."""

    def __init__(
        self, opset: int, folder: Path | None, batch: int | None, name: str, reading: ModelInput
    ) -> None:
        self.opset, self.folder, self.reading = opset, folder, reading
        self.problems: list[Problem] = []
        self.output = ""
        self.builder = Builder(np.dtype(reading.dtype), batch or 1)
        self.builder.label = name
        ids = self.builder.ids(self.builder.add(Input(), (), reading.shape))
        ids = ids.transpose(2, 0, 1) if reading.channels_first else ids
        shape = (1, *reading.declared) if batch else reading.declared
        self._values: dict[str, Operand] = {name: View(ids.reshape(shape))}
        self._guessed: set[str] = set()  # stand-ins for what follows an unsupported node
        self._elements = self._misreadings = 0

    @property
    def rearranges_input(self) -> bool:
        """Whether anything but element-wise steps lies between the input and a layer."""
        plain: set[str] = set()
        for node in self.builder.nodes.values():
            if not node.inputs or (
                isinstance(node.operator, Pointwise) and node.inputs[0] in plain
            ):
                plain.add(node.name)
            elif node.operator.scaling is Scaling.KEPT and plain.intersection(node.inputs):
                return True
        return False

    @property
    def cost(self) -> tuple[int, int, int]:
        moves = sum(n.operator.scaling is Scaling.KEPT for n in self.builder.nodes.values())
        return self._misreadings, len(self.problems), moves

    def run(self, graph: onnx.GraphProto) -> None:
        self._run_nodes(graph)
        name = self.builder.label = graph.output[0].name
        result = self._values.get(name)
        if self.problems:
            return
        try:
            if not isinstance(result, View):
                raise Unsupported("it doesn't depend on the model's input. Export the model again")
            if self.builder.batch > 1 and result.ids.ndim > 1 and len(result.ids) > 1:
                raise Unsupported("its first axis is not the batch. Export it with a batch of 1")
            self.output = self.builder.in_order(self.builder.decode(result))
        except Unsupported as error:
            self.problems.append(Problem(name, "output", str(error)))

    def _run_nodes(self, graph: onnx.GraphProto) -> None:
        for tensor in graph.initializer:
            self._keep(tensor.name, onnx_file.read_tensor(tensor, self.folder))
        for node in onnx_file.nodes_in_order(graph):
            name = self.builder.label = str(node.name or (node.output or [node.op_type])[0])
            is_guess = not self._guessed.isdisjoint(node.input)
            try:
                results = self._import(node)
            except limits.LimitError:
                raise
            except Exception as error:  # a malformed node can fail anywhere in NumPy or onnx
                reason = str(error).rstrip(".")
                is_certain = isinstance(error, Unsupported) and not isinstance(error, Misfit)
                if not isinstance(error, Unsupported | InputError):
                    reason = f"it is malformed ({reason!r:.200}). Check it with onnx.checker"
                self._misreadings += isinstance(error, Misfit) and not is_guess
                if is_certain or not is_guess:
                    self.problems.append(Problem(name, node.op_type, reason))
                results, is_guess = self._stand_ins(node), True
            for output, result in zip(node.output, results, strict=False):
                self._keep(output, result)
            if is_guess:
                self._guessed.update(filter(None, node.output))

    def _keep(self, name: str, value: Operand) -> None:
        self._elements += limits.check_shape(name, _array(value).shape)
        limits.check("The size of all tensors together", self._elements, limits.MAX_ELEMENTS)
        self._values[name] = value

    def _import(self, node: onnx.NodeProto) -> Sequence[Operand]:
        domain = "" if node.domain == "ai.onnx" else node.domain
        importer = IMPORTERS.get((domain, node.op_type))
        inputs = [self._values.get(name) for name in node.input]
        missing = [name for name in node.input if name and name not in self._values]
        is_constant = not missing and not any(isinstance(value, View) for value in inputs)
        if not domain and is_constant and node.op_type == "If":
            condition = _array(self._values[node.input[0]]).item()
            branch = onnx.helper.get_node_attr_value(
                node, "then_branch" if condition else "else_branch"
            )
            self._run_nodes(branch)
            return [self._values[output.name] for output in branch.output]
        if importer is None and (domain or not is_constant or not onnx.defs.has(node.op_type)):
            raise UnknownOperator(domain, node.op_type)
        if missing and self._guessed.issuperset(missing):
            raise KeyError(missing)
        if missing:
            raise Unsupported(
                f"its input {missing[0]!r} is not a result that can be built. Remove it"
            )

        attributes = {attribute.name: self._attribute(attribute) for attribute in node.attribute}
        if node.op_type == "Constant" and "value" in attributes:
            return [attributes["value"]]
        if importer is None or (is_constant and importer not in ON_CONSTANTS):
            arrays = [None if value is None else _array(value) for value in inputs]
            return constants.evaluate(node, arrays, self.opset)
        call = Call(self.builder, node, node.op_type, self.opset, inputs, attributes)
        results = importer(call)
        for unread in sorted(attributes.keys() - call.read):
            reason = f"its attribute {unread!r} is not supported. Export the model without it"
            self.problems.append(Problem(self.builder.label, node.op_type, reason))
        return results if isinstance(results, Sequence) else [results]

    def _attribute(self, attribute: onnx.AttributeProto) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        if isinstance(value, onnx.TensorProto):
            return onnx_file.read_tensor(value, self.folder)
        return value.decode() if isinstance(value, bytes) else value

    def _stand_ins(self, node: onnx.NodeProto) -> list[View]:
        """Results of the right shape, so that later nodes can be checked and listed too."""
        inputs = [self._values.get(name) for name in node.input]
        floats = (np.zeros(x.ids.shape, np.float32) if isinstance(x, View) else x for x in inputs)
        arrays = [None if x is None else _array(x) for x in floats]
        try:
            shapes = constants.infer_shapes(node, arrays, self.opset)
        except Exception:  # a custom operator most often keeps its input's shape
            shapes = [x.ids.shape for x in inputs[:1] if isinstance(x, View)]
        results = []
        for shape in shapes:
            if not shape or min(shape) < 1:
                break
            is_image = len(shape) in (3, 4)
            size = limits.check_shape(self.builder.label, shape)
            channels, width = (shape[1], shape[-1]) if is_image else (size, 1)
            name = self.builder.add(Input(), (), (size // channels // width, width, channels))
            results.append(View(self.builder.ids(name).transpose(2, 0, 1).reshape(shape)))
        return results


def _array(value: Operand) -> np.ndarray:
    if isinstance(value, View):
        return value.ids
    return value.values.astype(np.float32) if isinstance(value, Weights) else value
