"""What the generated driver of a classifier adds to that of any kernel."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .device import Device
from .errors import InputError
from .kernel import Kernel


@dataclass(frozen=True, eq=False)
class Batch:
    """One launch. The kernel computed all but `outputs`, which are its logits, scaled."""

    logits: np.ndarray  # int32 [images, classes]
    outputs: np.ndarray  # float32 [images, classes], in the units of the model's own output
    predictions: np.ndarray  # int32 [images]
    correct: int | None  # None without targets, as is the loss
    loss_sum: float | None
    cycles: int  # from start to done, and to the first and last predictions
    first_result: int
    last_result: int


class ClassifierKernel(Kernel):
    def __init__(self, device: Device) -> None:
        super().__init__(device)
        _, self.classifier = device.manifest.classifier(self.name)

    def _encode(self, images: np.ndarray, layout: str | None) -> np.ndarray:
        rule = self.classifier.input
        return rule.encode(rule.model.arrange(np.asarray(images), layout))

    def _labels(self, targets: np.ndarray, count: int) -> np.ndarray:
        targets, classes = np.asarray(targets), self.classifier.output.classes
        if targets.shape != (count,) or not np.isin(targets, np.arange(classes)).all():
            raise InputError(f"Give {count} targets, each a class from 0 to {classes - 1}.")
        return targets.astype("<i4")

    def _batch(
        self, logits: np.ndarray, predictions: np.ndarray, report: Any, scored: bool
    ) -> Batch:
        return Batch(
            logits,
            self.classifier.output.decode(logits),
            predictions,
            report.correct if scored else None,
            report.loss_sum / 2**self.classifier.loss_fraction_bits if scored else None,
            report.cycles,
            report.first_result,
            report.last_result,
        )
