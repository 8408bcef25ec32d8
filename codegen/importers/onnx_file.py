"""ONNX files and their tensors."""

import functools
import graphlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx.external_data_helper import uses_external_data

from ...host.errors import InputError
from . import limits

OLDEST_OPSET = 7


def load(path: Path) -> onnx.ModelProto:
    """The model, with external weights left in their files."""
    try:
        limits.check(f"The size of {path} in bytes", path.stat().st_size, limits.MAX_FILE_BYTES)
        if not path.is_file():
            raise DecodeError("not a regular file")
        return onnx.load_model_from_string(path.read_bytes())
    except OSError as error:
        raise InputError(f"Can't read the model {path}: {error.strerror}.") from error
    except (DecodeError, UnicodeError) as error:
        raise InputError(
            f"{path} is not an ONNX file, or is cut short ({error}). "
            "Export the model to ONNX, for example with torch.onnx.export or tf2onnx."
        ) from error


def opset(model: onnx.ModelProto) -> int:
    versions = [entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")]
    newest = onnx.defs.onnx_opset_version()
    if not versions or not model.graph.node:
        raise InputError(
            "The model has no nodes or no opset, so it is incomplete. Export it again."
        )
    if not OLDEST_OPSET <= versions[0] <= newest:
        raise InputError(
            f"The model has opset {versions[0]}, and {OLDEST_OPSET} to {newest} are supported. "
            "Export it with one of those."
        )
    return versions[0]


def inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with its local functions written out."""
    bodies = {(function.domain, function.name): function.node for function in model.functions}

    @functools.cache
    def size(domain: str, op_type: str) -> int:
        return sum(size(n.domain, n.op_type) for n in bodies.get((domain, op_type), ())) or 1

    try:
        count = sum(size(node.domain, node.op_type) for node in model.graph.node)
        limits.check("The number of nodes", count, limits.MAX_NODES)
        return onnx.inliner.inline_local_functions(model) if bodies else model
    except (RuntimeError, onnx.checker.ValidationError) as error:
        raise InputError(f"The model's functions can't be written out: {error}") from error


def read_tensor(tensor: onnx.TensorProto, folder: Path | None) -> np.ndarray:
    """A tensor's values. External ones must lie in `folder`, the model's own."""
    limits.check_shape(tensor.name, tensor.dims)
    try:
        if uses_external_data(tensor):
            _check_external(tensor, folder)
        return onnx.numpy_helper.to_array(tensor, str(folder))
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, OSError, onnx.checker.ValidationError) as error:
        raise InputError(
            f"The tensor {tensor.name!r} can't be read ({error}). Export the model again."
        ) from error


def _check_external(tensor: onnx.TensorProto, folder: Path | None) -> None:
    location = {entry.key: entry.value for entry in tensor.external_data}.get("location", "")
    where = f"The tensor {tensor.name!r} is stored in {location!r}"
    if folder is None:
        raise InputError(f"{where}. Give the model's path, or load it with its external data.")
    path = (folder / location).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise InputError(f"{where}, outside the model's folder. Put the file beside the model.")
    if not path.is_file():
        raise InputError(f"{where}, which is missing. Put the file beside the model.")
    limits.check(f"The size of {path} in bytes", path.stat().st_size, limits.MAX_FILE_BYTES)


def nodes_in_order(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The nodes that the outputs need, each after its inputs. Not all exporters sort them."""
    nodes = list(graph.node)
    writers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs: dict[int, list[int]] = {}
    pending = [writers[output.name] for output in graph.output if output.name in writers]
    while pending:
        if (index := pending.pop()) not in needs:
            needs[index] = [writers[name] for name in _reads(nodes[index]) if name in writers]
            pending += needs[index]
    if all(earlier < index for index in needs for earlier in needs[index]):
        return [nodes[index] for index in sorted(needs)]
    try:
        return [nodes[index] for index in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        raise InputError("The model's nodes form a cycle. Export it again.") from error


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)
