"""The `model` backend: the NumPy reference behind a classifier's registers. It is not hardware."""

from pathlib import Path

import numpy as np

from ..codegen.graph import Graph
from ..codegen.shell import loss_sum
from ..host.backend import CONTROL, DONE, IDLE, START, Allocation, Backend
from ..host.heap import Heap
from ..host.kernel import BAD_INDEX, BUS_ERROR, from_words, to_words
from ..host.manifest import load_manifest
from .storage import BASE, CAPACITY


class ModelBackend(Backend):
    counts_cycles = False
    independent = True

    def __init__(self, bundle: Path, *, memory: int = CAPACITY) -> None:
        self._kernel, self._classifier = load_manifest(bundle).classifier()
        self._graph = Graph.load(bundle / self._classifier.model)
        self._heap = Heap(BASE, memory)
        self._memory: dict[int, np.ndarray] = {}
        self.reset()

    def write(self, kernel: str, offset: int, words: list[int]) -> None:
        self._words[offset // 4 : offset // 4 + len(words)] = words
        if offset == CONTROL:
            self._words[CONTROL] = IDLE
            if words[0] & START:
                self._run()

    def read(self, kernel: str, offset: int, count: int) -> list[int]:
        words = self._words[offset // 4 : offset // 4 + count]
        if offset == CONTROL:
            self._words[CONTROL] = IDLE
        return words

    def allocate(self, size: int) -> Allocation:
        allocation = self._heap.allocate(size)
        self._memory[allocation.address] = np.zeros(size, np.uint8)
        return allocation

    def free(self, allocation: Allocation) -> None:
        del self._memory[allocation.address]
        self._heap.free(allocation)

    def to_device(self, allocation: Allocation, start: int, stop: int) -> None:
        self._memory[allocation.address][start:stop] = allocation.host[start:stop]

    def from_device(self, allocation: Allocation, start: int, stop: int) -> None:
        allocation.host[start:stop] = self._memory[allocation.address][start:stop]

    def reset(self) -> None:
        self._words = [IDLE] + [0] * (self._kernel.registers[-1].end // 4 - 1)

    def close(self) -> None:
        self._memory.clear()

    def _run(self) -> None:
        try:
            results = self._classify()
        except LookupError:
            results = {"status": BUS_ERROR}
        for register in self._kernel.results:
            value = to_words(results.get(register.name, 0), register.bits)
            self._words[register.offset // 4 : register.end // 4] = value
        self._words[CONTROL] = DONE | IDLE

    def _classify(self) -> dict[str, int]:
        rule, output = self._classifier.input, self._classifier.output
        batch = self._argument("batch")
        logits = self._graph.run(self._array("images", rule.dtype, batch, *rule.model.shape))
        predictions = logits.argmax(axis=1)
        self._array("logits", "<i4", batch, output.classes)[:] = logits
        self._array("predictions", "<i4", batch)[:] = predictions
        if not self._argument("has_targets"):
            return {}
        targets = self._array("targets", "<u4", batch)
        if (outside := targets >= output.classes).any():
            return {"status": BAD_INDEX, "error_position": int(outside.argmax())}
        return {
            "correct": int((predictions == targets).sum()),
            "loss_sum": loss_sum(self._graph, output.scale, logits, targets),
        }

    def _argument(self, name: str) -> int:
        register = self._kernel.register(name)
        return from_words(iter(self._words[register.offset // 4 :]), register.bits)

    def _array(self, pointer: str, dtype: str, *shape: int) -> np.ndarray:
        address, size = self._argument(pointer), np.dtype(dtype).itemsize * int(np.prod(shape))
        for base, data in self._memory.items():
            if base <= address <= base + data.size - size:
                return data[address - base :][:size].view(dtype).reshape(shape)
        raise LookupError(address)
