"""`manifest.json`: all that a driver, a simulator or a report needs to know about a bundle."""

import dataclasses
import hashlib
import json
import re
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from .errors import InputError
from .scaling import InputRule, OutputRule
from .schema import decode

FILE = "manifest.json"
FORMAT = "shiftloom-bundle"
VERSION = 1
MAX_BYTES = 16 << 20

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"


@dataclass(frozen=True)
class Register:
    """`count` values of `bits` bits, each in `words` 32-bit words, the low word first."""

    name: str
    role: Literal["handshake", "argument", "result"]
    offset: int
    bits: int
    words: int
    count: int
    signed: bool
    pointer: bool
    output: bool  # whether the kernel writes what a pointer points to
    alignment: int
    doc: str

    def __post_init__(self) -> None:
        _require(_NAME, self.name, "register")

    @property
    def end(self) -> int:
        """The offset after its last word."""
        return self.offset + 4 * self.words * self.count


@dataclass(frozen=True)
class Probe:
    """A layer's output stream, as wires of the pipeline. A beat is `pixels` × `lanes` codes."""

    layer: str
    signal: str  # the wires' names start with this
    pixels: int
    lanes: int
    bits: int
    signed: bool

    def __post_init__(self) -> None:
        _require(_NAME, self.signal, "probe")


@dataclass(frozen=True)
class LayerPlan:
    """A row of the plan. Resources are estimates, and include the buffers on its inputs."""

    name: str
    kind: str
    engine: str
    lanes: int  # products a cycle, or else elements a beat
    cycles: int  # an image
    use: float  # the share of the time for which its lanes do useful work
    memory_bits: int
    lut: int
    ff: int
    dsp: int
    bram: float


@dataclass(frozen=True)
class LayerError:
    """How near a layer's codes are to the float model's values."""

    name: str
    kind: str
    bits: int
    signal_to_noise: float  # in dB, with the errors of all earlier layers
    loss: float  # how many dB worse that is than the layer's worst input


@dataclass(frozen=True)
class Quantization:
    """The integer model against the float one, on `images` calibration images."""

    images: int
    agreement: float
    layers: tuple[LayerError, ...]


@dataclass(frozen=True)
class Classifier:
    """What only a classifier kernel has. Cycles are the planner's predictions."""

    model: str  # the file of the integer graph
    input: InputRule
    output: OutputRule
    loss_fraction_bits: int
    cycles_per_image: int
    latency_cycles: int
    device: str | None
    layers: tuple[LayerPlan, ...]
    quantization: Quantization | None
    probe_scope: str  # the pipeline's instance path below the kernel's module
    probes: tuple[Probe, ...]

    def __post_init__(self) -> None:
        _require(rf"{_NAME}\.npz", self.model, "model file")
        _require(rf"{_NAME}(\.{_NAME})*", self.probe_scope, "probe scope")


@dataclass(frozen=True)
class Kernel:
    """One top module, which has the kernel's name. `sources` are relative to the bundle."""

    name: str
    sources: tuple[str, ...]
    registers: tuple[Register, ...]
    parameters: dict[str, int]
    classifier: Classifier | None

    def __post_init__(self) -> None:
        _require(_NAME, self.name, "kernel")
        for name in self.parameters:
            _require(_NAME, name, "parameter")
        for source in self.sources:
            _require(rf"rtl/{_NAME}\.v", source, "source file")

    def register(self, name: str) -> Register:
        return next(register for register in self.registers if register.name == name)

    @property
    def arguments(self) -> tuple[Register, ...]:
        return tuple(register for register in self.registers if register.role == "argument")

    @property
    def argument_words(self) -> int:
        return (self.arguments[-1].end - self.arguments[0].offset) // 4

    @property
    def result_words(self) -> int:
        return (self.results[-1].end - self.results[0].offset) // 4

    @property
    def buffers(self) -> tuple[Register, ...]:
        """The arguments that point to one buffer each."""
        return tuple(each for each in self.arguments if each.pointer and each.count == 1)

    @property
    def results(self) -> tuple[Register, ...]:
        return tuple(register for register in self.registers if register.role == "result")


@dataclass(frozen=True)
class Manifest:
    generator: str
    bus_width: int
    kernels: tuple[Kernel, ...]

    def kernel(self, name: str | None = None) -> Kernel:
        """The kernel of this name, or the only one."""
        for kernel in self.kernels:
            if name == kernel.name or (name is None and len(self.kernels) == 1):
                return kernel
        problem = "several kernels" if name is None else f"no kernel named {name!r}"
        names = ", ".join(kernel.name for kernel in self.kernels)
        raise InputError(f"The bundle has {problem}. Name one of: {names}.")

    def classifier(self, name: str | None = None) -> tuple[Kernel, Classifier]:
        """The same, for a kernel that must be a classifier."""
        if any(kernel.classifier for kernel in self.kernels):
            kernel = self.kernel(name)
            if kernel.classifier:
                return kernel, kernel.classifier
        raise InputError("This takes a classifier, not an operator. Run those with `shiftloom op`.")

    @cached_property
    def checksum(self) -> str:
        return _checksum(dataclasses.asdict(self))

    def to_json(self) -> str:
        header = {"format": FORMAT, "version": VERSION, "checksum": self.checksum}
        text = json.dumps(header | dataclasses.asdict(self), indent=1) + "\n"
        return re.sub(r"Infinity(?=,?\n)", "1e999", text)  # the same number, in standard JSON


def load_manifest(bundle: str | PathLike[str]) -> Manifest:
    """The manifest of the bundle in this folder, if it is just as `generate` wrote it."""
    path = Path(bundle, FILE)
    try:
        content = _read(path)
        version = content.pop("version", None)
        if type(version) is int and version > VERSION:
            raise InputError(
                f"{path} is a bundle of format version {version}, newer than the version "
                f"{VERSION} that this Shiftloom reads. Upgrade it, or generate the bundle again."
            )
        if version != VERSION:
            raise ValueError(f"its format version is {version!r:.40}")
        checksum = content.pop("checksum", None)
        manifest = decode(Manifest, content, "manifest")
        if checksum != _checksum(content):
            raise ValueError("it was changed after it was written, so its checksum is wrong")
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            f"{bundle} is not a bundle: it has no {FILE}. Make one with `shiftloom generate`."
        ) from None
    except InputError:
        raise
    except (OSError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}. Generate the bundle again.") from None
    return manifest


def is_bundle(folder: Path) -> bool:
    """Whether `generate`, of any version, wrote this folder."""
    try:
        _read(folder / FILE)
    except (OSError, ValueError, RecursionError):
        return False
    return True


def _read(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        text = file.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    content = json.loads(text)
    if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
        raise ValueError(f"its format is not {FORMAT!r}")
    return content


def _checksum(content: dict[str, Any]) -> str:
    """Of the values, so that line ends and indentation may change."""

    def plain(text: str) -> float:
        return int(float(text)) if float(text).is_integer() else float(text)

    values = json.loads(json.dumps(content), parse_float=plain)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _require(pattern: str, value: str, what: str) -> None:
    """These strings become paths and generated code, so they can hold nothing else."""
    if not re.fullmatch(pattern, value):
        raise ValueError(f"{value!r:.80} can't name a {what}")
