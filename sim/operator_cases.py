"""Seeded random launches of the operators, each checked against NumPy.

Operands lie across a 4 KiB edge, between guard bytes, and the memory refuses every bus word that
holds none of their elements. Some launches meet a bad index or a bus error.
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from ..host.errors import CheckError
from ..host.kernel import BUS_ERROR, KernelError
from ..host.ops import BadIndexError, OperatorDevice, Tensor
from ..host.ops.gather import INDEX_TYPES
from ..host.ops.types import CAST_TYPES, MAX_RANK, Shape, as_dtype
from .device import SimulatedBackend

_TYPES = ("uint8", "float16", "float32", "int64")
_PAGE = 4096
_GUARD = 0x5A
_FAULT_SHARE = 0.12

Operand = tuple[Tensor, np.ndarray]


class Cases:
    """Each of `fill`, `copy`, `gather` and `gather_elements` runs one case.

    Tensors have up to about `elements` elements. A wrong result raises `CheckError`.
    """

    def __init__(self, device: OperatorDevice, seed: int, elements: int) -> None:
        self.device, self.elements = device, elements
        self.backend = cast(SimulatedBackend, device.device.backend)
        self.word = device.device.manifest.bus_width // 8
        self.has_copy = any(kernel.name == "copy" for kernel in device.device.manifest.kernels)
        self.dice = np.random.default_rng(seed)

    def fill(self) -> None:
        shape, dtype = self._shape(0), self._pick(_TYPES)
        tensor, value = self._place(self._noise((), dtype))
        given = self._pick([tensor, value])
        self._check("fill", (shape, given), np.full(shape, value), [])

    def copy(self) -> None:
        casts = self._chance(0.4)
        source, target = (self._pick(CAST_TYPES if casts else _TYPES) for _ in range(2))
        tensor, array = self._view(self._shape(0), lambda shape: self._noise(shape, source))
        with np.errstate(all="ignore"):
            expected = array.astype(as_dtype(target)) if casts else array
        self._check("copy", (tensor, expected.dtype), expected, [tensor])

    def gather(self) -> None:
        (data, array), axis = self._data()
        others = math.prod(array.shape) // max(array.shape[axis], 1)
        shape = self._shape(0, self.elements // max(others, 1), min(2, MAX_RANK + 1 - array.ndim))
        self._gather("gather", (data, array), shape, axis, np.take)

    def gather_elements(self) -> None:
        (data, array), axis = self._data()
        smaller = self.has_copy and self._chance(0.15)
        shape = [n - (smaller and n > 1) for n in array.shape]
        shape[axis] = self._pick([1, 3, array.shape[axis], 2 * array.shape[axis] + 1])

        def reference(array: np.ndarray, indices: np.ndarray, axis: int) -> np.ndarray:
            cut = [slice(n) for n in indices.shape]
            cut[axis] = slice(None)
            return np.take_along_axis(array[tuple(cut)], indices, axis)

        self._gather("gather_elements", (data, array), tuple(shape), axis, reference)

    def _data(self) -> tuple[Operand, int]:
        shape, dtype = tuple(max(n, 1) for n in self._shape(1)), self._pick(_TYPES)
        axis = int(self.dice.integers(-len(shape), len(shape)))
        return self._operand(shape, lambda shape: self._noise(shape, dtype)), axis

    def _gather(self, name: str, data: Operand, shape: Shape, axis: int, reference: Any) -> None:
        length, dtype = data[1].shape[axis], self._pick(INDEX_TYPES)
        reach = min(length, 2048 if dtype == "float16" else 32767)

        def draw(shape: Shape) -> np.ndarray:
            return self.dice.integers(-reach, reach, shape).astype(dtype)

        indices, array = self._operand(shape, draw)
        expected = reference(data[1], array.astype(np.int64), axis)
        if array.size and length < 2048 and self._chance(_FAULT_SHARE):
            position = tuple(int(self.dice.integers(n)) for n in shape)
            odd = [0.5, np.nan, -np.inf] if dtype == "float16" else [np.iinfo(dtype).min]
            spoilt = array.copy()
            spoilt[position] = self._pick([length, -length - 1, *odd])
            self._check(name, (data[0], self._place(spoilt)[0], axis), expected, [], position)
        self._check(name, (data[0], indices, axis), expected, [indices])

    def _check(
        self,
        name: str,
        arguments: tuple[Any, ...],
        expected: np.ndarray,
        always_read: list[Tensor],
        bad_position: Shape | None = None,
    ) -> None:
        call = f"{name}{arguments}"
        guards = np.full(expected.nbytes, _GUARD, np.uint8).view(expected.dtype)
        out, _ = self._place(guards.reshape(expected.shape))

        def launch() -> object:
            try:
                getattr(self.device, name)(*arguments, out=out)
            except BadIndexError as error:
                return error.position
            except KernelError as error:
                return "a bus error" if error.report.status == BUS_ERROR else error
            finally:
                whole = out.as_strided(out.storage_shape, [1], 0).numpy()
                around = np.delete(whole, slice(out.offset, out.offset + out.size))
                if (around.view(np.uint8) != _GUARD).any():
                    raise CheckError(f"{call} wrote outside its output.")

        if expected.size and bad_position is None and self._chance(_FAULT_SHARE):
            victim = self._pick([out, *always_read])
            address = int(self._pick(self._addresses(victim)))
            self.backend.fail(address, 1)
            if (outcome := launch()) != "a bus error":
                raise CheckError(f"{call} met a bus error, but reported {outcome}.")
            self.backend.fail(address, 1, reads=False, writes=False)
        if (outcome := launch()) != bad_position:
            raise CheckError(f"{call} reported {outcome}; its bad index is at {bad_position}.")
        if bad_position is None:
            casts = name == "copy" and arguments[0].dtype != expected.dtype
            compare(call, out.numpy(), expected, casts=casts)

    def _operand(self, shape: Shape, draw: Callable[[Shape], np.ndarray]) -> Operand:
        if self.has_copy and self._chance(0.2):
            return self._view(shape, draw)
        return self._place(draw(shape))

    def _view(self, shape: Shape, draw: Callable[[Shape], np.ndarray]) -> Operand:
        """An operand of this shape that is sliced, reversed, broadcast and transposed at random."""
        order = self.dice.permutation(len(shape)) if self._chance(0.7) else np.arange(len(shape))
        sizes, stored, cuts = [shape[axis] for axis in order], [], []
        for size in sizes:
            step, margin = self._pick([-1, 2, -3, 1, 1, 1, 1, 1, 1]), self._pick([0, 0, 0, 1, 5])
            if math.prod(stored) > 4 * math.prod(sizes[: len(stored)]):
                step, margin = 1, 0
            span = 1 if self._chance(0.08) else size * abs(step)
            stored.append(span + margin)
            cuts.append((slice(margin, None), slice(None, None, step)))
        tensor, array = self._place(draw(tuple(stored)))
        for key in zip(*cuts, strict=True):
            tensor, array = tensor[key], array[key]
        back = np.argsort(order).tolist()
        tensor = tensor.broadcast_to(sizes).transpose(back)
        self._fence(tensor)
        return tensor, np.broadcast_to(array, sizes).transpose(back)

    def _place(self, array: np.ndarray) -> Operand:
        size = array.itemsize
        start = (_PAGE - int(self.dice.integers(min(array.nbytes, _PAGE // 2) + 1))) // size
        arena = np.full((start + array.size) * size + 256, _GUARD, np.uint8).view(array.dtype)
        arena[start : start + array.size] = array.reshape(-1)
        tensor = self.device.tensor(arena)[start : start + array.size].reshape(array.shape)
        self._fence(tensor)
        return tensor, array

    def _fence(self, tensor: Tensor) -> None:
        """Let the kernel reach only those words of the storage that hold an element."""
        size = tensor.dtype.itemsize
        self.backend.fail(tensor.address - tensor.offset * size, tensor.storage_shape[0] * size)
        words = np.unique(self._addresses(tensor) // self.word)
        for run in np.split(words, np.flatnonzero(np.diff(words) > 1) + 1) if words.size else ():
            start, length = int(run[0]) * self.word, len(run) * self.word
            self.backend.fail(start, length, reads=False, writes=False)

    def _addresses(self, tensor: Tensor) -> np.ndarray:
        grids = np.indices(tensor.shape, sparse=True)
        offsets = sum(grid * stride for grid, stride in zip(grids, tensor.strides, strict=True))
        return np.ravel(tensor.address + offsets * tensor.dtype.itemsize)

    def _shape(self, least_rank: int, elements: int | None = None, rank: int = MAX_RANK) -> Shape:
        rank = min(rank, self._pick([least_rank, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, MAX_RANK]))
        total = max(self.elements if elements is None else elements, 1) ** self.dice.uniform(0.5, 1)
        shares = self.dice.dirichlet([0.8] * rank) if rank else []
        sizes = [round(total**share) for share in shares]
        if self._chance(0.3):
            sizes = [1 << size.bit_length() - 1 for size in sizes]
        return tuple(0 if self._chance(0.01) else size for size in sizes)

    def _noise(self, shape: Shape, name: str) -> np.ndarray:
        dtype = as_dtype(name)
        bits = self.dice.bytes(math.prod(shape) * dtype.itemsize)
        return np.frombuffer(bits, dtype).reshape(shape)

    def _pick(self, choices: Any) -> Any:
        return choices[self.dice.integers(len(choices))]

    def _chance(self, share: float) -> bool:
        return self.dice.random() < share


def compare(call: str, found: np.ndarray, expected: np.ndarray, *, casts: bool = False) -> None:
    """Raise unless the bits are the same. After a cast, any NaN matches any other."""
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        raise CheckError(f"{call} gave {found.dtype} {found.shape}, not {expected.shape}.")
    bits = f"u{found.itemsize}"
    wrong = found.view(bits) != np.asarray(expected).view(bits)
    if casts:
        with np.errstate(invalid="ignore"):
            wrong &= ~(np.isnan(found) & np.isnan(expected))
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0].tolist())
        raise CheckError(f"{call} gave {found[at]} at {at}, and NumPy gives {expected[at]}.")
