"""Classify a data set through a bundle's generated driver."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise
from os import PathLike
from queue import SimpleQueue
from typing import Any

import numpy as np

from .backend import Activity, DeviceMemoryError
from .classifier import Batch
from .data import Dataset, Source, load_dataset, load_scores
from .device import Device
from .errors import InputError
from .manifest import load_manifest
from .progress import waiting
from .results import Comparison, RunResult

MAX_JOBS = 256

# A launch is long enough that filling the pipeline costs about 1%, and bounded in memory.
_PIECE_IMAGES = 256
_PIECE_ELEMENTS = 1 << 25


def run(
    bundle: str | PathLike[str],
    inputs: Source,
    targets: Source | None = None,
    *,
    kernel: str | None = None,
    reference: Source | None = None,
    limit: int | None = None,
    layout: str | None = None,
    backend: str = "verilator",
    jobs: int = 1,
    clock_mhz: float = 200.0,
    **options: Any,
) -> RunResult:
    """Classify `inputs`, and score them against `targets` or the labels stored with them.

    `jobs` simulators share the images. `reference` holds outputs to compare with. `options` go to
    `Device`: its `timeout`, and whatever the backend takes.
    """
    if not 1 <= jobs <= MAX_JOBS or not 0 < clock_mhz < math.inf:
        raise InputError(
            f"Give 1 to {MAX_JOBS} jobs and a positive clock, not {jobs} and {clock_mhz}."
        )
    chosen, classifier = load_manifest(bundle).classifier(kernel)
    classes = classifier.output.classes
    dataset = load_dataset(
        inputs, classifier.input.model, targets=targets, classes=classes, layout=layout, limit=limit
    )
    count = len(dataset.images)
    expected = None if reference is None else load_scores(reference, count, classes)
    classifier.input.encode(dataset.images[:1])  # refuse the wrong kind of data before a long build

    with ExitStack() as stack:
        devices = [stack.enter_context(Device(bundle, backend, **options))]
        if jobs > 1 and not devices[0].backend.independent:
            raise InputError(f"The {backend} backend is a single device. Leave out --jobs.")
        for _ in range(1, min(jobs, count // 2)):  # a rate takes two images
            devices.append(stack.enter_context(Device(bundle, backend, **options)))
        began = time.perf_counter()
        batches = _classify_all(devices, chosen.name, dataset)
        wall_seconds = time.perf_counter() - began
        activity = _total([device.backend.activity(chosen.name) for device in devices])
        counted = devices[0].backend.counts_cycles

    outputs = np.concatenate([batch.outputs for batch in batches])
    predictions = np.concatenate([batch.predictions for batch in batches])
    scored, gaps = dataset.labels is not None, count - len(batches)
    steady = sum(batch.last_result - batch.first_result for batch in batches)
    return RunResult(
        backend=backend,
        dataset=dataset,
        logits=np.concatenate([batch.logits for batch in batches]),
        outputs=outputs,
        predictions=predictions,
        correct=sum(batch.correct or 0 for batch in batches) if scored else None,
        loss=sum(batch.loss_sum or 0 for batch in batches) / count if scored else None,
        launches=len(batches),
        cycles=sum(batch.cycles for batch in batches) if counted else None,
        cycles_per_image=steady / gaps if counted and gaps else None,
        latency_cycles=batches[0].first_result if counted else None,
        clock_mhz=clock_mhz,
        wall_seconds=wall_seconds,
        comparison=None if expected is None else _compare(outputs, predictions, expected),
        activity=activity,
    )


def _classify_all(devices: list[Device], kernel: str, dataset: Dataset) -> list[Batch]:
    """Even pieces, each on whichever device is free. A thread only waits for its simulator."""
    images, labels = dataset.images, dataset.labels
    largest = min(_PIECE_IMAGES, max(2, _PIECE_ELEMENTS // images[0].size))
    pieces = len(devices) * math.ceil(len(images) / (largest * len(devices)))
    bounds = [len(images) * piece // pieces for piece in range(pieces + 1)]
    free, finished = SimpleQueue(), []
    for device in devices:
        free.put(device.kernel(kernel))
    rate = devices[0].manifest.classifier(kernel)[1].cycles_per_image

    def share_done() -> float:
        under_way = sum(device.backend.waited_cycles for device in devices) / rate
        return max(sum(finished), under_way) / len(images)

    def classify(driver: Any, start: int, stop: int) -> list[Batch]:
        targets = None if labels is None else labels[start:stop]
        try:
            batch = driver.classify(images[start:stop], targets, layout="nhwc")
        except DeviceMemoryError:
            if stop - start == 1:
                raise
            middle = (start + stop) // 2
            return classify(driver, start, middle) + classify(driver, middle, stop)
        finished.append(stop - start)
        return [batch]

    def on_free_device(piece: tuple[int, int]) -> list[Batch]:
        driver = free.get()
        try:
            return classify(driver, *piece)
        finally:
            free.put(driver)

    with waiting("Classifying", share_done), ThreadPoolExecutor(len(devices)) as executor:
        try:
            done = executor.map(on_free_device, pairwise(bounds))
            return [batch for batches in done for batch in batches]
        except BaseException:
            executor.shutdown(wait=False, cancel_futures=True)
            for device in devices:
                device.backend.cancelled = lambda: True
            raise


def _total(activities: list[tuple[Activity, ...]]) -> tuple[Activity, ...]:
    return tuple(
        Activity(
            rows[0].layer,
            sum(row.busy for row in rows),
            sum(row.starved for row in rows),
            sum(row.blocked for row in rows),
        )
        for rows in zip(*activities, strict=True)
    )


def _compare(outputs: np.ndarray, predictions: np.ndarray, expected: np.ndarray) -> Comparison:
    equal = int((predictions == expected.argmax(axis=1)).sum())
    return Comparison(equal, float(np.abs(outputs - expected).max()))
