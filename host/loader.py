"""Loads a bundle's generated Python driver on top of the runtime that is running."""

import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

from .errors import InputError
from .manifest import Manifest

DRIVER = Path("driver", "__init__.py")

# A driver imports these from the copy of the runtime beside it. Here they are bound to this
# runtime instead, so that the caller and the driver share one `Buffer` and one `DeviceError`.
_RUNTIME_MODULES = ("classifier", "device", "kernel")
_PACKAGE = f"{__name__}_package"


def load_driver(bundle: Path, manifest: Manifest) -> dict[str, type]:
    """The driver's kernel classes, by kernel name."""
    path = bundle / DRIVER
    try:
        module = _execute(path.read_bytes(), str(path))
        if manifest.checksum != module.MANIFEST_CHECKSUM:
            raise ValueError("it belongs to another manifest")
        return module.KERNELS
    except Exception as error:  # damaged source can raise anything
        raise InputError(
            f"{path} is not this bundle's driver ({error}). Generate the bundle again."
        ) from error


@cache
def _execute(source: bytes, filename: str) -> ModuleType:
    """Run the source, leaving no bytecode in the bundle."""
    for name in _RUNTIME_MODULES:
        sys.modules[f"{_PACKAGE}.runtime.{name}"] = import_module(f".{name}", __package__)
    module = sys.modules[_PACKAGE] = ModuleType(_PACKAGE)
    module.__file__, module.__package__ = filename, _PACKAGE
    exec(compile(source, filename, "exec"), module.__dict__)
    return module
