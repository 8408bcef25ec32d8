"""Float operators, one kind a module: its ONNX import, its meaning and its quantization."""

import importlib
import pkgutil


def discover() -> None:
    """Import every module here, which registers its ONNX operators and integer layers."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
