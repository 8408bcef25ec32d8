"""A bundle's files for other people's tools: Vivado's packaging scripts and Verilator's waivers."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..hdl.registers import WORD_BITS, WORD_BYTES
from ..host.manifest import Kernel, Manifest
from .render import TEMPLATES, render

_VITIS_NAMES = {"control": "CTRL", "gie": "GIER", "ier": "IP_IER", "isr": "IP_ISR"}


@dataclass(frozen=True)
class _Scalar:
    """A register as the IP packager takes it: one value, in whole words."""

    name: str
    offset: int
    bits: int
    pointer: bool


def vendor_files(manifest: Manifest) -> dict[str, str]:
    """Paths within the bundle, and their texts."""
    sources = [Path(source).name for kernel in manifest.kernels for source in kernel.sources]
    files = {"rtl/waivers.vlt": render(TEMPLATES / "waivers.vlt.j2", files=sources)}
    for kernel in manifest.kernels:
        files[f"vendor/{kernel.name}.tcl"] = render(
            TEMPLATES / "package.tcl.j2", kernel=kernel, registers=list(_scalars(kernel))
        )
    return files


def _scalars(kernel: Kernel) -> Iterator[_Scalar]:
    for name, vitis_name in _VITIS_NAMES.items():
        yield _Scalar(vitis_name, kernel.register(name).offset, WORD_BITS, pointer=False)
    for register in kernel.arguments:
        for n in range(register.count):
            name = register.name if register.count == 1 else f"{register.name}_{n}"
            offset = register.offset + n * register.words * WORD_BYTES
            yield _Scalar(name, offset, register.words * WORD_BITS, register.pointer)
