"""Integer layers. Each module holds a layer's meaning and the circuits that can compute it."""

from .base import Edge, Layer, Reference
from .conv import Conv
from .elementwise import Affine, Lookup, Multiply
from .geometry import Geometry
from .pool import MaxPool, SumPool
from .rearrange import Concat, Reshape, Select
from .requant import Requant
from .shift import Shift

__all__ = [
    "Affine",
    "Concat",
    "Conv",
    "Edge",
    "Geometry",
    "Layer",
    "Lookup",
    "MaxPool",
    "Multiply",
    "Reference",
    "Requant",
    "Reshape",
    "Select",
    "Shift",
    "SumPool",
]
