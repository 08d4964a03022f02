"""The service's and the runtime's figures, for Prometheus."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hyperswath_runtime.stream.protocol.wire import STREAM_COUNTS
from hyperswath_service.service import Service

RUNTIME_GAUGES = ("queue_lines", "alarm_rate", "false_alarm_rate", "drift")


class MetricsCollector(Collector):
    def __init__(self, service: Service) -> None:
        self.service = service

    def collect(self) -> Iterator[Metric]:
        follower = self.service.follower
        buffer, status = follower.buffer, follower.status if follower.runtime_is_up else None
        counters = {f"service_{name}": count for name, count in self.service.counts().items()}
        gauges: dict[str, float | None] = {
            "service_buffer_lines": len(buffer.lines) if buffer else 0,
            "service_buffer_size_bytes": len(follower.memory),
            "service_scoring_requests": self.service.scoring.taken,
            "runtime_up": status is not None,
        }
        if status:
            names = (*STREAM_COUNTS, "malformed_messages")
            counters |= {f"runtime_{name}": status[name] for name in names}
            gauges |= {f"runtime_{name}": status[name] for name in RUNTIME_GAUGES}
            for level, delay_ms in (status["latency_ms"] or {}).items():
                gauges[f"runtime_latency_{level}_seconds"] = delay_ms / 1000
            gauges["service_model_differs"] = not self.service.models.has(status["model"])
        for family, figures in ((CounterMetricFamily, counters), (GaugeMetricFamily, gauges)):
            for name, value in figures.items():
                if value is not None:
                    yield family(f"hyperswath_{name}", name.replace("_", " "), float(value))


def make_registry(service: Service) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(MetricsCollector(service))
    ProcessCollector(registry=registry)
    return registry


class RequestTimer:
    """ASGI middleware that times each request up to the start of its response."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self.app = app
        self.seconds = Histogram(
            "hyperswath_service_request_seconds",
            "time to the start of the answer",
            ["route", "status"],
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def send_timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                self.seconds.labels(route, message["status"]).observe(time.perf_counter() - began)
            await send(message)

        await self.app(scope, receive, send_timed)
