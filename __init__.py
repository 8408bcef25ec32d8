"""Trained classifiers and tensor operators to bit-exact FPGA kernels, with open tools.

Each name loads on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .codegen.bitstream import bitstream as bitstream
    from .codegen.generate import generate as generate
    from .codegen.inspect import inspect as inspect
    from .codegen.operators import generate_operators as generate_operators
    from .codegen.report import write_report as write_report
    from .codegen.synth import synth as synth
    from .host import open_device as open_device
    from .host.errors import CheckError as CheckError
    from .host.errors import DeviceError as DeviceError
    from .host.errors import InputError as InputError
    from .host.errors import ShiftloomError as ShiftloomError
    from .host.run import run as run
    from .sim.demo import demo as demo
    from .sim.simulate import simulate as simulate

__version__ = "0.1.0"

_HOMES = {
    "CheckError": ".host.errors",
    "DeviceError": ".host.errors",
    "InputError": ".host.errors",
    "ShiftloomError": ".host.errors",
    "bitstream": ".codegen.bitstream",
    "demo": ".sim.demo",
    "generate": ".codegen.generate",
    "generate_operators": ".codegen.operators",
    "inspect": ".codegen.inspect",
    "open_device": ".host",
    "run": ".host.run",
    "simulate": ".sim.simulate",
    "synth": ".codegen.synth",
    "write_report": ".codegen.report",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)

    def __dir__() -> list[str]:
        return [*globals(), *_HOMES]
