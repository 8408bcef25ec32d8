"""Writes a bundle: whole or not at all, and the same bytes for the same inputs."""

import dataclasses
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Literal

from .. import __version__
from ..hdl import registers, shell
from ..host.errors import InputError
from ..host.manifest import FILE, Classifier, Kernel, Manifest, Register, is_bundle
from .drivers import driver_files
from .vendor import vendor_files
from .verilog import kernel_verilog

_LISTING = ".generated"  # so that replacing a bundle can tell its files from the user's


@dataclass(frozen=True)
class KernelDesign:
    """A kernel on its way into a bundle. `rtl` maps file names to Verilog."""

    name: str
    registers: registers.RegisterMap
    bus_width: int
    rtl: Mapping[str, str]
    parameters: Mapping[str, int] = field(default_factory=dict)
    classifier: Classifier | None = None


def kernel_design(
    name: str, kernel: shell.Kernel, parameters: Mapping[str, int] | None = None
) -> KernelDesign:
    """An operator's design. `parameters` tell its host code how the hardware was built."""
    rtl = kernel_verilog(kernel, name)
    return KernelDesign(name, kernel.registers, kernel.bus_width, rtl, parameters or {})


def check_destination(output: str | PathLike[str]) -> Path:
    """The folder that a bundle would take, unless that would destroy something else."""
    path = Path(output).resolve()
    if path.exists() and not (path.is_dir() and (is_bundle(path) or not any(path.iterdir()))):
        raise InputError(
            f"{output} exists and is not a bundle, so it is left alone. Name a new or empty folder."
        )
    if Path.cwd().resolve().is_relative_to(path):
        raise InputError(
            f"{output} holds the current folder, and would be replaced. Leave it first."
        )
    return path


def write_bundle(
    output: str | PathLike[str],
    designs: Sequence[KernelDesign],
    add_files: Callable[[Path], object] | None = None,
) -> Manifest:
    """Write the bundle, or replace the one that is there. `add_files` gets the staging folder."""
    path = check_destination(output)
    (bus_width,) = {design.bus_width for design in designs}
    manifest = Manifest(f"shiftloom {__version__}", bus_width, tuple(map(_describe, designs)))
    files = {FILE: manifest.to_json()} | driver_files(manifest)
    files |= vendor_files(manifest)
    for design in designs:
        files |= {f"rtl/{name}": text for name, text in design.rtl.items()}

    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{path.name[:64]}-", dir=path.parent))
    staged, previous = scratch / "staged", scratch / "previous"
    try:
        for name, text in files.items():
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).write_bytes(text.encode())
        if add_files:
            add_files(staged)
        (staged / _LISTING).write_text("".join(f"{name}\n" for name in _files_in(staged)))
        if check_destination(path).exists():
            path.rename(previous)
        staged.rename(path)
    finally:
        if previous.exists() and not path.exists():
            previous.rename(path)
        elif previous.exists():
            _keep_users_files(previous, path)
        shutil.rmtree(scratch)  # not reached while it holds anything of value
    return manifest


def _keep_users_files(previous: Path, path: Path) -> None:
    listing = previous / _LISTING
    generated = set(listing.read_text(errors="replace").splitlines() if listing.exists() else ())
    for name in _files_in(previous):
        if name not in generated and not (path / name).exists():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (previous / name).rename(path / name)


def _files_in(folder: Path) -> list[str]:
    files = (entry for entry in folder.rglob("*") if entry.is_symlink() or not entry.is_dir())
    return sorted(entry.relative_to(folder).as_posix() for entry in files)


def _describe(design: KernelDesign) -> Kernel:
    def described(
        group: Iterable[registers.Register], role: Literal["handshake", "argument", "result"]
    ) -> list[Register]:
        return [Register(role=role, words=r.words, **dataclasses.asdict(r)) for r in group]

    groups = design.registers
    return Kernel(
        design.name,
        tuple(f"rtl/{name}" for name in design.rtl if name.endswith(".v")),
        (
            *described(groups.handshake, "handshake"),
            *described(groups.arguments, "argument"),
            *described(groups.report + groups.results, "result"),
        ),
        dict(design.parameters),
        design.classifier,
    )
