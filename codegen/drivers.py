"""The files of a bundle's `driver/` folder: Python with a copy of the runtime, and C."""

from pathlib import Path

from .. import host
from ..host import wire
from ..host.manifest import Manifest
from ..host.scaling import FUNCTIONS
from .render import TEMPLATES, render

_RUNTIME = Path(host.__file__).parent
_C = TEMPLATES / "c"


def driver_files(manifest: Manifest) -> dict[str, str]:
    """Paths within the bundle, and their texts."""
    program = "host_classifier" if manifest.kernels[0].classifier else "host_operators"
    generated = {
        "__init__.py": TEMPLATES / "driver.py.j2",
        "c/host.c": _C / f"{program}.c.j2",
        **{f"c/{name}": _C / f"{name}.j2" for name in ("kernels.h", "kernels.c", "platform_sim.c")},
    }
    copied = {
        **{f"c/{file.name}": file for file in _C.iterdir() if file.suffix != ".j2"},
        **{f"runtime/{file.relative_to(_RUNTIME)}": file for file in _RUNTIME.rglob("*.py")},
    }
    values = {"manifest": manifest, "wire": wire, "functions": FUNCTIONS}
    return {f"driver/{name}": render(file, **values) for name, file in generated.items()} | {
        f"driver/{name}": file.read_text(encoding="utf-8") for name, file in copied.items()
    }
