"""ShapeCalc: arithmetic on shapes, which runs on the host and reads no tensor's data."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import InputError
from .arguments import Arguments
from .operator import Operator
from .tensor import Tensor


class ShapeCalc(Operator):
    """Calls `function` with each input's shape. It returns a list of rows of integers.

    With `outputs` = n, it must return n rows, and the result is a list of n int64 tensors on the
    host. With `outputs` = None their number is free, and they are packed into one tensor of
    shape [rows, length], so they must be equally long.
    """

    def init(self, function: Callable[..., Any], outputs: int | None = 1) -> None:
        self.function, self.outputs = function, outputs

    def __call__(self, *values: Any, out: Tensor | None = None) -> Any:
        if out is not None:
            raise InputError("ShapeCalc makes its own outputs, so it takes no `out`.")
        results = self.function(*map(np.shape, values))
        if not np.iterable(results) or not all(map(np.iterable, results := list(results))):
            raise InputError(f"A shape function returns a list of shapes, not {results!r}.")
        rows = [Arguments(self.stream).int_array(row) for row in results]
        if self.outputs is None:
            if len(lengths := {len(row) for row in rows}) > 1:
                raise InputError(f"Packed shapes must be equally long, not {sorted(lengths)}.")
            packed = np.array(rows, np.int64).reshape(len(rows), max(lengths, default=0))
            return Tensor.from_numpy(packed)
        if len(rows) != self.outputs:
            raise InputError(f"The shape function gave {len(rows)} outputs, not {self.outputs}.")
        return [Tensor.from_numpy(np.array(row, np.int64)) for row in rows]
