"""Writes a bundle of operator kernels."""

from collections.abc import Callable, Iterable, Mapping
from os import PathLike

from ..hdl import ops as cores
from ..hdl.ops.parts import check_bus_width
from ..hdl.shell import Core, Kernel
from ..host.errors import InputError
from ..host.manifest import Manifest
from ..host.plugins import load_plugin
from ..host.progress import counted
from .bundle import check_destination, kernel_design, write_bundle

CoreFactory = Callable[[int], Core]
"""Makes a core for a bus width. The core's `parameters`, if it has any, go into the manifest."""

_BUILT_IN = {name.lower(): f"{cores.__name__}:{name}" for name in cores.__all__}


def generate_operators(
    ops: Iterable[str] | Mapping[str, CoreFactory],
    output: str | PathLike[str],
    *,
    bus_width: int = 128,
) -> Manifest:
    """Write a bundle with a kernel for each name in `ops`. It serves every shape and type.

    A name is looked up among installed packages' cores and then the built-in ones; a mapping
    gives the cores directly.
    """
    check_destination(output)
    if isinstance(ops, Mapping):
        factories = dict(ops)
    else:
        names = map(str.strip, ops.split(",") if isinstance(ops, str) else ops)
        factories = {name: load_plugin("core", name, _BUILT_IN) for name in names}
    if not factories:
        raise InputError(f"Name at least one operator, of {', '.join(_BUILT_IN)}.")

    try:
        check_bus_width(bus_width)
    except ValueError as error:
        raise InputError(f"{error}.") from None

    designs = []
    for name, factory in counted("Generating", factories.items()):
        core = factory(bus_width)
        designs.append(kernel_design(name, Kernel(core), getattr(core, "parameters", None)))
    return write_bundle(output, designs)
