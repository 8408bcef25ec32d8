"""The cores of the tensor operators. Shapes, strides and types are run-time arguments."""

from .copy import Copy
from .fill import Fill
from .gather import Gather

__all__ = ["Copy", "Fill", "Gather"]
