import random

import pytest

from shiftloom.host.backend import DeviceMemoryError
from shiftloom.host.heap import Heap


def test_blocks_stay_apart_and_all_space_comes_back():
    dice, heap, live = random.Random(0), Heap(4096, 1 << 16, alignment=64, gap=1), []
    for _ in range(2000):
        if live and (len(live) > 20 or dice.random() < 0.5):
            heap.free(live.pop(dice.randrange(len(live))))
            continue
        live.append(heap.allocate(dice.choice([1, 63, 64, 65, 1000])))
        spans = sorted((block.address, block.address + block.host.size) for block in live)
        assert all(start % 64 == 0 for start, _ in spans)
        assert all(spans[n][1] < spans[n + 1][0] for n in range(len(spans) - 1))
    for block in live:
        heap.free(block)
    assert heap.allocate((1 << 16) - 1).address == 4096
    with pytest.raises(DeviceMemoryError, match="no room"):
        heap.allocate(1)
