"""A parameter folder of the shiftNet HLS design: a ShiftResNet as C array initializers."""

import re
from pathlib import Path

import numpy as np

from ...host.data import read_numbers
from ...host.errors import InputError
from ...host.scaling import ModelInput, Shape
from ..layers import Geometry
from ..model.network import Input, Network, Operator
from ..model.operators.conv import Conv
from ..model.operators.elementwise import Add, Pointwise
from ..model.operators.pool import AveragePool
from ..model.operators.rearrange import Shift
from ..model.steps import Clip, Scale
from . import limits
from .views import Builder

_SIZE = 32  # the files don't hold it; the design is for CIFAR
_BLOCK_FILE = re.compile(r"(?:p|bias)[012]_(\d+)")
_DENSE_FILE = re.compile(r"(?:p|bias)_(\d+)")


def import_shiftnet(folder: Path) -> Network:
    """Depth, widths and expansion follow from the files' names and lengths."""
    names = [path.name for path in folder.iterdir()]
    if "t_k" not in names:
        raise InputError(
            f"{folder / 't_k'} is missing. Give an ONNX file, or a whole shiftNet parameter folder."
        )
    blocks, dense = (
        [int(match[1]) for name in names if (match := pattern.fullmatch(name))]
        for pattern in (_BLOCK_FILE, _DENSE_FILE)
    )
    depth = max(blocks, default=-1) + 1
    head = depth if depth in dense or not dense else max(dense)
    if depth < head != 9:  # the original calls its dense layer 9, so a shallower copy may too
        depth = head
    limits.check("The number of nodes", 10 * depth, limits.MAX_NODES)

    reader = _Reader(folder)
    channels = max(1, len(reader.numbers("t_k")) // (9 * len(reader.numbers("bias0"))))
    source = reader.add("image", Input(), (), (_SIZE, _SIZE, channels))
    x = reader.conv("stem", source, "t_k", "bias0", Geometry((3, 3), pads=(1, 1, 1, 1)))
    for block in range(depth):
        x = reader.block(block, x, f"p2_{block}" in names or f"bias2_{block}" in names)
    height, width, count = reader.shape(x)
    average = AveragePool(Geometry((height, width)), np.array(height * width))
    x = reader.add("average", average, (x,), (1, 1, count))
    reader.conv("dense", x, f"p_{head}", f"bias_{head}", Geometry(), relu=False)
    shape = reader.shape(source)
    return Network(ModelInput(shape, shape, False, "float32"), tuple(reader.builder.nodes.values()))


class _Reader:
    def __init__(self, folder: Path) -> None:
        self.folder, self.builder = folder, Builder(np.dtype(np.float32))

    def numbers(self, name: str) -> np.ndarray:
        path = self.folder / name
        if not path.is_file():
            raise InputError(f"{path} is missing. Copy the whole parameter folder.")
        values = read_numbers(path).astype(np.float64)
        if not values.size or not (np.abs(values) < 1e30).all():
            raise InputError(f"{path} is empty, or holds NaN or infinity. Export it again.")
        # As in the original's C, and in an ONNX file of the same network.
        return values.astype(np.float32).astype(np.float64)

    def shape(self, name: str) -> Shape:
        return self.builder.nodes[name].shape

    def add(self, name: str, operator: Operator, inputs: tuple[str, ...], shape: Shape) -> str:
        self.builder.label = name
        return self.builder.add(operator, inputs, shape)

    def conv(
        self, name: str, x: str, file: str, bias_file: str, geometry: Geometry, relu: bool = True
    ) -> str:
        weights, bias = self.numbers(file), self.numbers(bias_file)
        height, width, channels = self.shape(x)
        dims = (*geometry.kernel, channels, len(bias))
        if weights.size != np.prod(dims):
            raise InputError(
                f"{self.folder / file} has {weights.size} values, but {channels} inputs and the "
                f"{len(bias)} outputs of {bias_file} need {np.prod(dims)}. "
                "One of the two files is cut short, or from another network."
            )
        shape = (*geometry.output_size(height, width), len(bias))
        x = self.add(name, Conv(weights.reshape(dims).transpose(3, 0, 1, 2), geometry), (x,), shape)
        x = self.add(name, Pointwise(Scale.of(1, bias)), (x,), shape)
        return self.add(name, Pointwise(Clip(0.0)), (x,), shape) if relu else x

    def block(self, index: int, x: str, halves: bool) -> str:
        name, stride = f"block{index}", Geometry(stride=(2, 2) if halves else (1, 1))
        y = self.conv(f"{name}_conv0", x, f"p0_{index}", f"bias0_{index}", Geometry())
        shape = self.shape(y)
        channel = np.arange(shape[2])
        offsets = np.stack([channel // 3 % 3 - 1, channel % 3 - 1], axis=1)
        offsets[shape[2] // 9 * 9 :] = 0
        y = self.add(f"{name}_shift", Shift(offsets, shape[:2]), (y,), shape)
        y = self.conv(f"{name}_conv1", y, f"p1_{index}", f"bias1_{index}", stride)
        if halves:
            x = self.conv(
                f"{name}_shortcut", x, f"p2_{index}", f"bias2_{index}", stride, relu=False
            )
        if self.shape(x) != self.shape(y):
            raise InputError(
                f"Block {index} gives {self.shape(y)[2]} channels and its shortcut "
                f"{self.shape(x)[2]}. {self.folder / f'p2_{index}'} and its bias are missing, or "
                "from another network."
            )
        return self.add(f"{name}_add", Add((1, 1)), (y, x), self.shape(y))
