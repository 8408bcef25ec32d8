"""The runtime that drives a kernel. It needs only NumPy, and every bundle carries a copy."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .ops import open_device as open_device
else:

    def __getattr__(name: str) -> object:
        # On first use, so that the command line starts without NumPy.
        if name != "open_device":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .ops import open_device

        return open_device
