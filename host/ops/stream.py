"""Streams: migrations and launches, in order."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ..errors import InputError
from ..progress import waiting
from .arguments import Arguments, describe
from .operator import Operator, Plan, Run, find_operator
from .queue import Job, Queue
from .storage import DeviceStorage
from .tensor import Tensor, dense_strides
from .types import Shape, check_shape

_Self = TypeVar("_Self", bound="Stream")


class Stream:
    """Calls check their arguments and return a tensor at once; the work follows, in order.

    After an error the stream skips its work until `synchronize` has raised that error. Reading
    a result, using it on another stream and leaving a `with` block all synchronize.
    """

    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self.last_run: Run | None = None
        """The last launch that has finished."""
        self.cycles = 0
        """The cycles of all finished launches."""

    def tensor(self, values: Any, dtype: DTypeLike | None = None) -> Tensor:
        """Migrate an array or a host tensor to the device. A host tensor's view is kept."""
        host = describe(values) if dtype is None else Tensor.from_numpy(values, dtype)
        if host.placement == "device":
            return Arguments(self).tensor(host)
        size = math.prod(host.storage_shape) * host.dtype.itemsize
        storage = DeviceStorage(self, host.storage_shape, size)
        content = self._keep(host.storage.read(0, size))

        def migrate() -> None:
            storage.buffer.host[:] = content
            storage.buffer.to_device()

        self._submit(migrate, storage.release)
        return replace(host, storage=storage)

    def fill(
        self, dims: Any, value: Any, dtype: DTypeLike | None = None, *, out: Tensor | None = None
    ) -> Tensor:
        """A tensor of shape `dims` in which every element is `value`.

        `dims` is a sequence or an integer tensor. `value` is a scalar, or a tensor of one element
        on the device, which the kernel reads. `dtype` defaults to the value's: for Python's
        numbers, float32 or int64.
        """
        return self.operator("fill", dtype=dtype)(dims, value, out=out)

    def gather(
        self, data: Any, indices: Any, axis: int = 0, *, out: Tensor | None = None
    ) -> Tensor:
        """`numpy.take`, or ONNX Gather. A bad index raises `IndexError`."""
        return self.operator("gather", axis=axis)(data, indices, out=out)

    def gather_elements(
        self, data: Any, indices: Any, axis: int = 0, *, out: Tensor | None = None
    ) -> Tensor:
        """`torch.gather`, or ONNX GatherElements. A bad index raises `IndexError`."""
        return self.operator("gather_elements", axis=axis)(data, indices, out=out)

    def copy(
        self, source: Any, dtype: DTypeLike | None = None, *, out: Tensor | None = None
    ) -> Tensor:
        """A view made dense, and cast if `dtype` is another of float32, float16 and bfloat16."""
        return self.operator("copy", dtype=dtype)(source, out=out)

    def shape_calc(
        self, function: Callable[..., Any], *inputs: Any, outputs: int | None = 1
    ) -> Any:
        """`function` of the inputs' shapes, as int64 tensors on the host. See `ShapeCalc`."""
        return self.operator("shape_calc", function=function, outputs=outputs)(*inputs)

    def operator(self, kind: str | type[Operator], **attributes: Any) -> Operator:
        """An operator by name or class, to call on this stream as often as is wanted."""
        return (find_operator(kind) if isinstance(kind, str) else kind)(self, **attributes)

    def synchronize(self) -> None:
        """Wait for all work, and raise the first error since the last call."""
        self.settle()

    def settle(self) -> None:
        """Make what this stream has written safe to use elsewhere, or raise why it is not."""
        with self.queue.exclusive():
            error = self.queue.errors.pop(self, None)
        if error is not None:
            raise error

    def run(self, operator: Operator, values: Sequence[Any], out: Tensor | None) -> Tensor:
        """Take a call through the operator's life cycle."""
        device = self.queue.device
        if all(kernel.name != operator.kernel for kernel in device.manifest.kernels):
            raise InputError(
                f"This needs the {operator.kernel} kernel, which {device.path} doesn't have. "
                f"Generate the bundle with {operator.kernel} in --ops."
            )
        arguments = Arguments(self)
        with ExitStack() as stack:
            stack.callback(self._release, arguments.temporaries)
            inputs = operator.convert(arguments, *values)
            plan = operator.plan(inputs)
            check_shape(plan.shape, plan.dtype)
            if out is not None:
                _check_output(out, plan, inputs)
            output = self._empty(plan.shape, plan.dtype) if out is None else arguments.tensor(out)
            storage = output.storage
            assert isinstance(storage, DeviceStorage)
            storage.writer = self

            def launch() -> None:
                self.last_run = self._launch(operator, plan, output, inputs)
                self.cycles += self.last_run.cycles

            self._submit(launch, storage.release if out is None else lambda: None)
        return output

    def _launch(self, operator: Operator, plan: Plan, output: Tensor, inputs: Sequence[Any]) -> Run:
        device, kernel, word = self.queue.device, operator.kernel, operator.word_bytes
        if not output.size:
            return Run(kernel, 0, 0, 0, word)
        start, least = device.backend.waited_cycles, max(plan.bytes_read, output.nbytes) / word
        with waiting(f"Running {kernel}", lambda: (device.backend.waited_cycles - start) / least):
            report = operator.launch(device.kernel(kernel), plan, output, *inputs)
        return Run(kernel, report.cycles, plan.bytes_read, output.nbytes, word)

    def _empty(self, shape: Shape, dtype: np.dtype) -> Tensor:
        storage = DeviceStorage(self, shape, math.prod(shape) * dtype.itemsize)
        return Tensor(storage, dtype, shape, dense_strides(shape))

    def _release(self, tensors: list[Tensor]) -> None:
        def release() -> None:
            for tensor in tensors:
                assert isinstance(tensor.storage, DeviceStorage)
                tensor.storage.release()

        if tensors:
            self._submit(release, release)

    def _keep(self, content: Any) -> Any:
        """The bytes as they are now: the caller may change them before the work runs."""
        return content.copy()

    def _submit(self, work: Callable[[], None], undo: Callable[[], None]) -> None:
        self.queue.defer(Job(self, work, undo))

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        if exception[0] is None:
            self.synchronize()


def _check_output(out: Tensor, plan: Plan, inputs: tuple[Any, ...]) -> None:
    suits = isinstance(out, Tensor) and out.placement == "device" and out.is_dense
    if not suits or (out.shape, out.dtype) != (plan.shape, plan.dtype):
        raise InputError(f"`out` must be dense {plan.dtype} of shape {plan.shape} on the device.")
    for group in inputs:
        for tensor in group if isinstance(group, tuple) else (group,):
            if isinstance(tensor, Tensor) and tensor.storage is out.storage:
                ours, theirs = out.extent, tensor.extent
                if max(ours.start, theirs.start) < min(ours.stop, theirs.stop):
                    raise InputError("`out` overlaps an input. Leave it out, or give another.")
