"""Writes a bundle of operator kernels."""

from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import entry_points
from os import PathLike

from ..hdl.ops import Copy, Fill, Gather
from ..hdl.ops.parts import check_bus_width
from ..hdl.shell import Core, Kernel
from ..host.errors import InputError
from ..host.manifest import Manifest
from ..host.progress import progress
from .bundle import check_destination, kernel_design, write_bundle

ENTRY_POINT_GROUP = "shiftloom.cores"

CoreFactory = Callable[[int], Core]
"""Makes a core for a bus width. The core's `parameters`, if it has any, go into the manifest."""

BUILT_IN: Mapping[str, CoreFactory] = {"fill": Fill, "gather": Gather, "copy": Copy}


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
        names = ops.split(",") if isinstance(ops, str) else ops
        factories = {name.strip(): _find_core(name.strip()) for name in names}
    if not factories:
        raise InputError(f"Name at least one operator, of {', '.join(BUILT_IN)}.")

    try:
        check_bus_width(bus_width)
    except ValueError as error:
        raise InputError(f"{error}.") from None

    designs = []
    with progress("Generating", len(factories), "kernels") as bar:
        for name, factory in factories.items():
            core = factory(bus_width)
            designs.append(kernel_design(name, Kernel(core), getattr(core, "parameters", None)))
            bar.update(1)
    return write_bundle(output, designs)


def _find_core(name: str) -> CoreFactory:
    installed = entry_points(group=ENTRY_POINT_GROUP)
    if name in installed.names:
        return installed[name].load()
    if name in BUILT_IN:
        return BUILT_IN[name]
    known = ", ".join(sorted(installed.names | BUILT_IN.keys()))
    raise InputError(f"There is no operator kernel named {name!r}. Choose among {known}.")
