"""What a board or a simulator supplies to the drivers, and how one is found by name."""

import time
from dataclasses import dataclass
from importlib import import_module
from inspect import Signature, signature
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, Protocol

import numpy as np

from . import backends
from .errors import DeviceError, InputError
from .plugins import load_plugin

# The Vitis handshake, which every kernel has at the same place.
CONTROL, GIE, IER, ISR = 0x00, 0x04, 0x08, 0x0C
START, DONE, IDLE = 1, 2, 4


class DeviceMemoryError(DeviceError):
    """The device has no room for a buffer."""


@dataclass(frozen=True, eq=False)
class Allocation:
    """Bytes on the device, and the host's own copy of them as a uint8 array."""

    address: int
    host: np.ndarray


@dataclass(frozen=True)
class Activity:
    """A layer's cycles: at work, waiting for input, and waiting for its output to be taken."""

    layer: str
    busy: int
    starved: int
    blocked: int


class Backend(Protocol):
    """The primitives under the drivers. A subclass inherits a `wait` that polls."""

    timeout: float = 30.0
    """Seconds that a launch may take, unless the user says otherwise."""

    counts_cycles: bool = True
    """Whether the cycle counters are those of real or simulated hardware."""

    independent: bool = False
    """Whether each opening gives a device of its own, so that several can share a batch."""

    waited_cycles: int = 0
    """Cycles that have passed in `wait`, for progress bars, if the backend can count them."""

    def cancelled(self) -> bool:
        """Whether `wait` should give up. A caller may replace it, from any thread."""
        return False

    def write(self, kernel: str, offset: int, words: list[int]) -> None:
        """Write consecutive 32-bit registers, from a byte offset."""
        ...

    def read(self, kernel: str, offset: int, count: int) -> list[int]:
        """Read consecutive 32-bit registers, after all earlier writes have taken effect."""
        ...

    def allocate(self, size: int) -> Allocation:
        """Reserve one or more bytes, or raise `DeviceMemoryError`."""
        ...

    def free(self, allocation: Allocation) -> None: ...

    def to_device(self, allocation: Allocation, start: int, stop: int) -> None:
        """Migrate the bytes from `start` up to `stop`, of which there is at least one."""
        ...

    def from_device(self, allocation: Allocation, start: int, stop: int) -> None: ...

    def wait(self, kernel: str, timeout: float) -> bool:
        """Whether the started kernel finished within `timeout` seconds. Clears its done bit."""
        began = time.monotonic()
        while not is_done(kernel, self.read(kernel, CONTROL, 1)[0]):
            waited = time.monotonic() - began
            if waited > timeout or self.cancelled():
                return False
            time.sleep(min(waited / 16, 0.01))  # short runs are seen at once, long ones cost no CPU
        return True

    def reset(self) -> None:
        """Stop every kernel and make it idle. Allocations stay valid."""
        ...

    def activity(self, kernel: str) -> tuple[Activity, ...]:
        """How each layer has spent its cycles so far, if the backend can see inside the kernel."""
        return ()

    def close(self) -> None: ...


def is_done(kernel: str, control: int) -> bool:
    """Read the control register of a kernel that was started."""
    if control & (START | DONE | IDLE) == IDLE:
        raise DeviceError(f"Kernel {kernel} was reset before it finished. Launch it again.")
    return bool(control & DONE)


def open_backend(name: str, bundle: Path, **options: Any) -> Backend:
    """Open a backend that a package has registered, or else a module of `backends`."""
    modules = (module.name for module in iter_modules(backends.__path__))
    factory = load_plugin("backend", name, {m: f"{backends.__name__}.{m}:open" for m in modules})
    try:
        accepted = signature(factory)
        accepted.bind(bundle, **options)
        options = {key: _typed(key, value, accepted) for key, value in options.items()}
    except TypeError as error:
        raise InputError(f"The options don't suit the {name} backend: {error}.") from None
    return factory(bundle, **options)


def _typed(key: str, value: Any, accepted: Signature) -> Any:
    """A command line gives text, even where the default is a number or a switch."""
    default = getattr(accepted.parameters.get(key), "default", None)
    if not (isinstance(value, str) and isinstance(default, int | float)):
        return value
    try:
        return type(default)(int(value) if isinstance(default, bool) else value)
    except ValueError:
        raise TypeError(f"{key} takes a number, not {value!r}") from None


def vendor_module(name: str, remedy: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(f"This backend needs the module {name} ({error}). {remedy}") from None
