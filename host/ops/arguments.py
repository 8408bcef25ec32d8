"""The one conversion from Python and NumPy values to what operators take."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from ..errors import InputError
from .storage import DeviceStorage
from .tensor import Tensor
from .types import Scalar, as_array

if TYPE_CHECKING:
    from .stream import Stream


def describe(value: Any) -> Tensor:
    """A tensor as it is, and anything else as a host tensor. Nothing is migrated."""
    return value if isinstance(value, Tensor) else Tensor.from_numpy(value)


class Arguments:
    """Converts the arguments of one call. The `temporaries` it makes are freed after the call."""

    def __init__(self, stream: "Stream") -> None:
        self.stream = stream
        self.temporaries: list[Tensor] = []

    def tensor(self, value: Any) -> Tensor:
        """A tensor on the device, maybe a strided view. One on the host is migrated."""
        tensor = describe(value)
        if not isinstance(tensor.storage, DeviceStorage):
            return self.temporary(self.stream.tensor(tensor))
        if tensor.storage.queue is not self.stream.queue:
            raise InputError(f"{tensor} belongs to another open device. Pass its .numpy().")
        if tensor.storage.writer is not self.stream:
            tensor.storage.writer.settle()
        return tensor

    def dense(self, value: Any) -> Tensor:
        """A dense tensor on the device. The Copy kernel makes a view dense."""
        tensor = self.tensor(value)
        return tensor if tensor.is_dense else self.temporary(self.stream.copy(tensor))

    def optional_tensor(self, value: Any) -> Tensor | None:
        return None if value is None else self.tensor(value)

    def tensor_list(self, values: Iterable[Any]) -> tuple[Tensor, ...]:
        return tuple(map(self.tensor, values))

    def int_array(self, values: Any) -> tuple[int, ...]:
        return self._array(values, np.int64)

    def float_array(self, values: Any) -> tuple[float, ...]:
        return self._array(values, np.float32)

    def bool_array(self, values: Any) -> tuple[bool, ...]:
        return self._array(values, np.bool_)

    def scalar(self, value: Any, dtype: DTypeLike | None = None) -> Scalar:
        return Scalar.of(value, dtype)

    def temporary(self, tensor: Tensor) -> Tensor:
        self.temporaries.append(tensor)
        return tensor

    @staticmethod
    def _array(values: Any, dtype: DTypeLike) -> tuple[Any, ...]:
        array = as_array(values, dtype)
        if array.ndim > 1:
            raise InputError(f"This takes a flat list of values, not the shape {array.shape}.")
        return tuple(array.reshape(-1).tolist())
