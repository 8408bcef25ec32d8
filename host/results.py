"""The outcome of a run, and how it is printed."""

from dataclasses import dataclass

import numpy as np

from .backend import Activity
from .data import Dataset
from .errors import CheckError


@dataclass(frozen=True)
class Comparison:
    """A run against reference outputs."""

    equal_predictions: int
    largest_difference: float


@dataclass(frozen=True, eq=False)
class RunResult:
    """Scores are None without targets. Cycles are the RTL's counters, and None on `model`.

    A long run is several launches: `cycles` is their sum, and `cycles_per_image` the mean time
    from one result to the next within them. `latency_cycles` is from start to the first result.
    """

    backend: str
    dataset: Dataset
    logits: np.ndarray  # int32 [images, classes], as the kernel wrote them
    outputs: np.ndarray  # float32 [images, classes], in the units of the model's own output
    predictions: np.ndarray
    correct: int | None
    loss: float | None
    launches: int
    cycles: int | None
    cycles_per_image: float | None
    latency_cycles: int | None
    clock_mhz: float
    wall_seconds: float
    comparison: Comparison | None
    activity: tuple[Activity, ...]

    @property
    def images(self) -> int:
        return len(self.predictions)

    @property
    def targets(self) -> np.ndarray | None:
        return self.dataset.labels

    @property
    def accuracy(self) -> float | None:
        return None if self.correct is None else self.correct / self.images

    @property
    def device_seconds(self) -> float | None:
        """What the cycles take at the assumed clock."""
        return None if self.cycles is None else self.cycles / (self.clock_mhz * 1e6)

    def check(self) -> None:
        """Raise if a prediction differs from the reference's."""
        if self.comparison and (wrong := self.images - self.comparison.equal_predictions):
            raise CheckError(f"{wrong} of {self.images} predictions differ from the reference's.")

    def summary(self) -> str:
        if self.accuracy is None:
            lines = [f"Classified {self.images:,} images. There are no targets to score them by."]
        else:
            lines = [f"The accuracy is {100 * self.accuracy:g}%."]
        lines.append(f"The execution lasts for {self.wall_seconds:.3f} s")
        if self.loss is not None:
            lines.append(f"Loss: {self.loss:.4f}; {self.correct:,} of {self.images:,} are correct.")
        if self.device_seconds is None:
            lines.append(f"Cycles: none, since the {self.backend} backend is not hardware.")
        else:
            rate = f", {self.cycles_per_image:,.1f} an image" if self.cycles_per_image else ""
            lines += [
                f"Cycles ({self.backend}): {self.cycles:,} from start to done{rate}, "
                f"{self.latency_cycles:,} to the first result.",
                f"Device time: {1e3 * self.device_seconds:.4g} ms at an assumed clock of "
                f"{self.clock_mhz:g} MHz.",
            ]
        if self.comparison:
            lines.append(
                f"Reference: {self.comparison.equal_predictions:,} of {self.images:,} predictions "
                f"are equal; outputs differ by at most {self.comparison.largest_difference:.3g}."
            )
        return "\n".join(lines)

    def as_json(self) -> dict[str, object]:
        names = """backend images correct accuracy loss launches cycles cycles_per_image
            latency_cycles clock_mhz device_seconds wall_seconds"""
        figures = {name: getattr(self, name) for name in names.split()}
        return figures | {
            "reference": vars(self.comparison) if self.comparison else None,
            "layers": [vars(layer) for layer in self.activity],
        }
