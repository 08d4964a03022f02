"""The `Service` object, which owns the service's parts and its background threads."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread

import numpy as np

from hyperswath_core.errors import InputError
from hyperswath_core.model.model import Model
from hyperswath_runtime.stim.fusion import Fusion
from hyperswath_runtime.stream.client.subscriber import Subscriber
from hyperswath_runtime.stream.protocol import wire
from hyperswath_service.analysis.anomalies import AnomalyScorer
from hyperswath_service.analysis.detection_log import DetectionLog, LogEntry
from hyperswath_service.analysis.models import ModelStore
from hyperswath_service.analysis.second_look import look_again
from hyperswath_service.analysis.sweep import Sweep
from hyperswath_service.follower import StreamFollower
from hyperswath_service.refusal import Refusal
from hyperswath_service.work_queue import WorkQueue, lower_priority

IDLE_S = 0.02


@dataclass(frozen=True)
class ServiceSettings:
    stream: str | None
    control: str | None  # the runtime's input endpoint, if the one in its status cannot be reached
    keys: Path | None
    buffer_bytes: int
    threads: int
    fusion: Fusion
    sweep: bool
    false_alarm_rate: float  # used until a runtime reports its own rate
    frozen: bool = False


class Service:
    """The state that the routes share. Entering it starts the background threads.

    If there is a stream, three threads run. The follower fills the buffer, the second look checks
    each detection in Context Mode, and the sweep searches the buffer for anomalies with STIM.
    """

    def __init__(self, model: Model, settings: ServiceSettings) -> None:
        self.settings, self.stopping = settings, Event()
        self.models = ModelStore(model, settings.threads, settings.frozen)
        self.anomalies = AnomalyScorer(settings.fusion, settings.threads)
        self.detection_log = DetectionLog()
        self.sweep = Sweep(self.anomalies, self.detection_log, settings.sweep)
        # The queues are separate, so that the page and the controls work however much scoring
        # waits.
        self.scoring, self.buffer_reads = (
            WorkQueue("scoring", 8, lower_priority),
            WorkQueue("reading", 16),
        )
        self.commands = WorkQueue("control", 2)
        self.feeds = WorkQueue("feed", 32)
        stream = settings.stream
        try:  # the memory is filled now, so that the service does not grow during a flight
            memory = np.ones(settings.buffer_bytes if stream else 0, np.uint8)
        except (MemoryError, ValueError):
            raise InputError(
                "There is not enough memory for the buffer; lower --buffer-mb."
            ) from None
        subscriber = Subscriber(stream, wire.TOPICS, settings.keys) if stream else None
        self.follower = StreamFollower(subscriber, memory, self.detection_log)
        # The second look's current detection, which may be waiting for the lines that follow it.
        self._current_entry: LogEntry | None = None
        self._threads: list[Thread] = []

    def __enter__(self) -> "Service":
        if self.follower.subscriber:
            self._threads = [
                Thread(target=self.follower.run, args=[self.stopping], name="follower"),
                Thread(
                    target=self._run_until_stopped,
                    args=[self._second_look_step],
                    name="second look",
                ),
                Thread(target=self._run_until_stopped, args=[self._sweep_step], name="sweep"),
            ]
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stopping.set()
        for thread in self._threads:
            thread.join()

    @property
    def false_alarm_rate(self) -> float:
        status = self.follower.status
        return float(status["false_alarm_rate"]) if status else self.settings.false_alarm_rate

    def model(self) -> Model:
        """Return the model that the runtime scores with, or the service's own if there is none.

        Raise a Refusal if a running runtime has a model that the service does not have.
        """
        status = self.follower.status
        if status and (self.follower.runtime_is_up or self.models.has(status["model"])):
            return self.models.get(status["model"])
        return self.models.own

    def faults(self) -> list[str]:
        """Return a message for each background thread that has died, which needs a restart."""
        dead = [thread.name for thread in self._threads if not thread.is_alive()]
        return [f"The service's {name} has failed; restart it." for name in dead]

    def warnings(self) -> list[str]:
        found, follower = self.faults(), self.follower
        try:
            self.model()
        except Refusal as refusal:
            found.append(f"Context Mode and the second look are off. {refusal}")
        if follower.buffer and not follower.buffer.capacity:
            found.append("The buffer is too small for one line; raise --buffer-mb.")
        if follower.status and follower.runtime_is_up:
            found += follower.status["warnings"]
        return found

    def counts(self) -> dict[str, int]:
        verdicts = dict(self.detection_log.verdicts)
        anomalies = verdicts.pop("anomaly")
        looks = {f"detections_{verdict}": count for verdict, count in verdicts.items()}
        return {**self.follower.counts, **looks, **self.sweep.counts, "anomalies": anomalies}

    def _run_until_stopped(self, step: Callable[[], bool]) -> None:
        """Call `step` repeatedly, and pause whenever it returns False for having no work."""
        lower_priority()
        while not self.stopping.is_set():
            if not step():
                self.stopping.wait(IDLE_S)

    def _second_look_step(self) -> bool:
        self._current_entry = self._current_entry or self.detection_log.take_pending()
        if not self._current_entry:
            return False
        buffer = self.follower.buffer
        if settled := look_again(self._current_entry, buffer, self.models, self.false_alarm_rate):
            self.detection_log.settle(settled)
            self._current_entry = None
        return bool(settled)

    def _sweep_step(self) -> bool:
        buffer = self.follower.buffer
        return bool(buffer and self.sweep.step(buffer))
