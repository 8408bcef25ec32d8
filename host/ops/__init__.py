"""Tensors on a device, and the operators that run on them."""

from .arguments import Arguments
from .device import OperatorDevice, open_device
from .gather import BadIndexError
from .operator import Operator, Plan, Run
from .stream import Stream
from .tensor import Tensor
from .types import Scalar

__all__ = [
    "Arguments",
    "BadIndexError",
    "Operator",
    "OperatorDevice",
    "Plan",
    "Run",
    "Scalar",
    "Stream",
    "Tensor",
    "open_device",
]
