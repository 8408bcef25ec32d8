"""Element-wise steps, and the run of them that one requantization can absorb."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from ...host.scaling import FUNCTIONS, TailStep


def compact(values: ArrayLike) -> np.ndarray:
    """Constants that broadcast to `[H, W, C]`, as a scalar or `[C]` where they repeat."""
    array = np.asarray(values, np.float64)
    if (array == array.flat[0]).all():
        return np.array(array.flat[0])
    first = array.reshape(-1, array.shape[-1])[0]
    return first if (array == first).all() else array


@dataclass(frozen=True, eq=False)
class Scale:
    """`x × gain + bias`"""

    gain: np.ndarray = field(default_factory=lambda: np.array(1.0))
    bias: np.ndarray = field(default_factory=lambda: np.array(0.0))

    @staticmethod
    def of(gain: ArrayLike = 1.0, bias: ArrayLike = 0.0) -> "Scale":
        return Scale(compact(gain), compact(bias))

    @property
    def rank(self) -> int:
        """0 if it is the same everywhere, 1 if it varies by channel, more if by position."""
        return max(self.gain.ndim, self.bias.ndim)

    @property
    def is_identity(self) -> bool:
        return bool((self.gain == 1).all() and not self.bias.any())

    def __call__(self, x: np.ndarray) -> np.ndarray:
        if self.is_identity:
            return x
        return x * self.gain.astype(x.dtype) + self.bias.astype(x.dtype)


@dataclass(frozen=True)
class Clip:
    low: float = -math.inf
    high: float = math.inf
    rank = 0

    @property
    def is_scale_free(self) -> bool:
        """Whether its ends are the same codes at any scale, so that channels may differ in that."""
        return all(abs(end) in (0, math.inf) for end in (self.low, self.high))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x if self == Clip() else x.clip(self.low, self.high)


@dataclass(frozen=True, eq=False)
class Grid:
    """A model's own rounding, to the values `(code - zero_point) × scale`."""

    scale: np.ndarray  # a scalar, or one a channel
    zero_point: int
    low: int  # the codes' range
    high: int
    # QONNX adds the zero point before it rounds, which sends ties the other way if it is odd.
    ties_to_odd: bool = False

    @property
    def rank(self) -> int:
        return self.scale.ndim

    def has_points_of(self, other: "Grid") -> bool:
        return self.zero_point == other.zero_point and np.array_equal(self.scale, other.scale)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        scale = self.scale.astype(x.dtype)
        steps = np.rint(x / scale + 1) - 1 if self.ties_to_odd else np.rint(x / scale)
        return steps.clip(self.low - self.zero_point, self.high - self.zero_point) * scale


@dataclass(frozen=True, eq=False)
class Function:
    """Any other function. In hardware it is a table."""

    apply: Callable[[np.ndarray], np.ndarray]
    rank: int = 0
    tail: TailStep | None = None  # its form in the driver; only increasing functions have one

    def __call__(self, x: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.apply(x).astype(x.dtype, copy=False)


Step = Scale | Clip | Grid | Function


def spans_classes(step: Step) -> bool:
    """Whether it is a softmax, the one step in which an element depends on the others."""
    return isinstance(step, Function) and bool(step.tail and not FUNCTIONS[step.tail.function][1])


@dataclass(frozen=True, eq=False)
class Finish:
    """`grid(clip(scale(x)))`: all that a layer can do to its result at no cost."""

    scale: Scale = field(default_factory=Scale)
    clip: Clip = field(default_factory=Clip)
    grid: Grid | None = None

    @property
    def is_linear(self) -> bool:
        return self.clip == Clip() and self.grid is None

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.limit(self.scale(x))

    def limit(self, scaled: np.ndarray) -> np.ndarray:
        return self.grid(self.clip(scaled)) if self.grid else self.clip(scaled)

    def then(self, step: Step) -> "Finish | None":
        """This followed by `step`, or None unless one rounding gives exactly that."""
        match step:
            case Scale():
                return self._then_scale(step)
            case Clip(low, high) if self.grid is None or _commutes(step, self.grid):
                bounds = np.clip([self.clip.low, self.clip.high], low, high).tolist()
                return replace(self, clip=Clip(*bounds))
            case Grid() if self.grid is None and (not step.rank or self.clip.is_scale_free):
                return replace(self, grid=step)
            case Grid() if self.grid and np.array_equal(self.grid.scale, step.scale):
                moved = step.zero_point - self.grid.zero_point
                ends = np.clip([self.grid.low + moved, self.grid.high + moved], step.low, step.high)
                low, high = ends.tolist()
                grid = replace(self.grid, zero_point=step.zero_point, low=low, high=high)
                return replace(self, grid=grid)
        return None

    def _then_scale(self, step: Scale) -> "Finish | None":
        scale = Scale.of(self.scale.gain * step.gain, self.scale.bias * step.gain + step.bias)
        if self.is_linear:
            return Finish(scale)
        if (step.gain <= 0).any() or (self.grid and (step.bias.any() or step.rank > 1)):
            return None
        low, high = (compact(step(np.array(end))) for end in (self.clip.low, self.clip.high))
        if low.ndim or high.ndim:
            return None
        grid = self.grid and replace(self.grid, scale=compact(self.grid.scale * step.gain))
        return Finish(scale, Clip(float(low), float(high)), grid)


def _commutes(clip: Clip, grid: Grid) -> bool:
    """Whether the clip's ends are points of the grid, and leave some of it."""
    low, high = ends = np.divide([clip.low, clip.high], grid.scale.max()) + grid.zero_point
    on_points = np.allclose(ends, np.rint(ends), rtol=0, atol=1e-4)
    return (
        on_points
        and (not grid.rank or clip.is_scale_free)
        and low <= grid.high
        and high >= grid.low
    )
