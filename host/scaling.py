"""Between a user's numbers and a kernel's codes.

Input rules use single float32 operations in a stated order, so C reproduces them exactly.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .errors import InputError

Shape = tuple[int, int, int]  # height, width, channels

_CHUNK_ELEMENTS = 1 << 20


def check_layout(layout: str | None) -> None:
    if layout not in (None, "nchw", "nhwc"):
        raise InputError(f"The layout {layout!r} is unknown. Use nchw or nhwc.")


@dataclass(frozen=True)
class Pixels:
    """What 8-bit images mean: `(x / divisor - mean[c]) / std[c]`."""

    divisor: float
    mean: tuple[float, ...]
    std: tuple[float, ...]

    @staticmethod
    def choose(
        mean: float | Sequence[float] | None, std: float | Sequence[float] | None, raw: bool
    ) -> "Pixels | None":
        """The rule that `--mean`, `--std` and `--raw-pixels` ask for, if any."""
        if mean is None and std is None:
            return Pixels(1.0, (0.0,), (1.0,)) if raw else None
        if raw or mean is None or std is None:
            raise InputError("Give --mean together with --std, or --raw-pixels alone.")
        means, stds = (tuple(np.ravel(values).astype(float).tolist()) for values in (mean, std))
        if not np.isfinite(means + stds).all() or min(stds, default=0) <= 0:
            raise InputError(f"--mean {means} must be finite and --std {stds} positive.")
        return Pixels(255.0, means, stds)

    def for_channels(self, channels: int) -> "Pixels":
        """The same rule with one mean and one deviation for each channel."""
        for flag, values in (("--mean", self.mean), ("--std", self.std)):
            if len(values) not in (1, channels):
                raise InputError(
                    f"{flag} has {len(values)} values, but the model's input has {channels} "
                    "channels. Give one value, or one a channel."
                )
        mean, std = (values * (channels // len(values)) for values in (self.mean, self.std))
        return Pixels(self.divisor, mean, std)


@dataclass(frozen=True)
class ModelInput:
    """What the trained model takes, and how arrays are brought to it."""

    shape: Shape
    declared: tuple[int, ...]  # the model's own shape, without the batch
    channels_first: bool  # whether that shape lists the elements in C, H, W order
    dtype: str
    pixels: Pixels | None = None

    @property
    def limits(self) -> tuple[int, int] | None:
        """The least and the greatest value, if the model takes integers."""
        if np.dtype(self.dtype).kind == "f":
            return None
        return int(np.iinfo(self.dtype).min), int(np.iinfo(self.dtype).max)

    def arrange(self, data: np.ndarray, layout: str | None = None) -> np.ndarray:
        """`data` as `[N, H, W, C]`. NCHW or NHWC is read from its shape, or from `layout`."""
        check_layout(layout)
        for batch in (data, data[np.newaxis]):
            orders = self._orders(batch.shape[1:]) if batch.ndim > 1 else set()
            if layout and len(orders) > 1:
                orders &= {layout}
            if len(orders) > 1 and 1 not in (self.shape[2], self.shape[0] * self.shape[1]):
                raise InputError(
                    f"The shape {data.shape} could be NCHW or NHWC. Say which with --layout."
                )
            if "nhwc" in orders and layout != "nchw":
                return batch.reshape(len(batch), *self.shape)
            if "nchw" in orders and (layout != "nhwc" or "nhwc" in orders):
                planes = batch.reshape(len(batch), self.shape[2], *self.shape[:2])
                return planes.transpose(0, 2, 3, 1)
        height, width, channels = self.shape
        raise InputError(
            f"An array of shape {data.shape}{f' in {layout} order' if layout else ''} doesn't fit "
            f"the model, which takes [N, {height}, {width}, {channels}] (NHWC) or "
            f"[N, {channels}, {height}, {width}] (NCHW). Nothing is resized; convert the data."
        )

    def values(self, images: np.ndarray) -> np.ndarray:
        """The float32 numbers that the model would see for `images`, `[N, H, W, C]`."""
        if images.dtype.kind not in "fiub":
            raise InputError(f"The inputs are of type {images.dtype}. Give real numbers.")
        with np.errstate(over="ignore"):
            values = images.astype(np.float32)
        if images.dtype == np.uint8 and self.pixels:
            mean, std = (np.array(v, np.float32) for v in (self.pixels.mean, self.pixels.std))
            values = (values / np.float32(self.pixels.divisor) - mean) / std
        elif images.dtype == np.uint8 and self.dtype != "uint8":
            raise InputError(
                f"The images are 8-bit, but the model takes {self.dtype}. Say how it was trained, "
                "when you generate: --mean M --std S for (x/255 - M)/S, or --raw-pixels for 0-255."
            )
        if not np.isfinite(values).all():
            raise InputError("The inputs hold NaN or infinity. Remove or repair those images.")
        if self.limits:
            whole = np.rint(values).clip(*self.limits)
            if (wrong := np.abs(values - whole) > 0.01).any():
                raise InputError(
                    f"The model takes {self.dtype}, but the inputs hold {values[wrong][0]:g}. "
                    "Quantize them as the model expects. For 8-bit images less 128, generate with "
                    "--mean 0.501961 --std 0.00392157."
                )
            return whole
        return values

    def _orders(self, dims: tuple[int, ...]) -> set[str]:
        """The element orders in which one sample of shape `dims` can be read."""
        height, width, channels = self.shape
        forms = {"nhwc": self.shape, "nchw": (channels, height, width)}
        orders = {name for name, form in forms.items() if _squeeze(form) == _squeeze(dims)}
        if not orders and _squeeze(dims) == _squeeze(self.declared):
            return {"nchw" if self.channels_first else "nhwc"}
        grey = len(dims) > 1 and len(_squeeze(dims)) <= 2
        if not orders and grey and height * width == 1 and math.prod(dims) == channels:
            return set(forms)  # one plane flattens in one way only
        return orders


@dataclass(frozen=True)
class InputRule:
    """`code = clip(round_half_even((x × gain[c] + bias[c]) / scale[c]) + zero_point, low, high)`"""

    model: ModelInput
    gain: tuple[float, ...]
    bias: tuple[float, ...]
    scale: tuple[float, ...]
    zero_point: int
    low: int
    high: int
    dtype: str  # of the codes in device memory

    def encode(self, images: np.ndarray) -> np.ndarray:
        """The kernel's input codes for `images`, which `model.arrange` has put in order."""
        codes = np.empty(images.shape, self.dtype)
        step = max(1, _CHUNK_ELEMENTS // math.prod(self.model.shape))
        gain, bias, scale = (np.array(v, np.float32) for v in (self.gain, self.bias, self.scale))
        for start in range(0, len(images), step):
            values = self.model.values(images[start : start + step])
            with np.errstate(over="ignore"):
                rounded = np.rint((values * gain + bias) / scale)
            codes[start : start + step] = (rounded + self.zero_point).clip(self.low, self.high)
        return codes


def _log_softmax(x: np.ndarray) -> np.ndarray:
    shifted = x - x.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


Function = Literal[
    "scale",
    "clip",
    "round",
    "leaky_relu",
    "sigmoid",
    "tanh",
    "exp",
    "log",
    "softmax",
    "log_softmax",
]

# Each function of (x, a, b), in NumPy and in C. The two that span the classes have no C expression.
FUNCTIONS: dict[Function, tuple[Callable[[np.ndarray, float, float], np.ndarray], str | None]] = {
    "scale": (lambda x, a, b: x * a + b, "x * a + b"),
    "clip": (lambda x, a, b: x.clip(a, b), "fmin(fmax(x, a), b)"),
    "round": (lambda x, a, b: np.rint(x / a) * a, "nearbyint(x / a) * a"),
    "leaky_relu": (lambda x, a, b: np.where(x < 0, x * a, x), "x < 0 ? x * a : x"),
    "sigmoid": (lambda x, a, b: 1 / (1 + np.exp(-x)), "1 / (1 + exp(-x))"),
    "tanh": (lambda x, a, b: np.tanh(x), "tanh(x)"),
    "exp": (lambda x, a, b: np.exp(x), "exp(x)"),
    "log": (lambda x, a, b: np.log(x), "log(x)"),
    "softmax": (lambda x, a, b: np.exp(_log_softmax(x)), None),
    "log_softmax": (lambda x, a, b: _log_softmax(x), None),
}


@dataclass(frozen=True)
class TailStep:
    """One of the model's last operations, which the driver finishes."""

    function: Function
    a: float = 0.0
    b: float = 0.0

    def __call__(self, x: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return FUNCTIONS[self.function][0](x, self.a, self.b)


@dataclass(frozen=True)
class OutputRule:
    """A logit is `code × scale`. The tail, in float64, turns logits into the model's output."""

    classes: int
    scale: float
    tail: tuple[TailStep, ...] = ()

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """The model's output, float32 `[N, classes]`, for logit codes."""
        values = codes.astype(np.float64) * self.scale
        for step in self.tail:
            values = step(values)
        return values.astype(np.float32)


def _squeeze(dims: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(dim for dim in dims if dim != 1)
