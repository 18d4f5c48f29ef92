"""`/metrics`: the signals to scale by, in Prometheus's text format."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from drover.facade.threads import Threads
from drover.host.access import Access
from drover.host.lifecycle import Lifecycle
from drover.models.concurrency_limits import limited_providers
from drover_effect import Backlog, Deployment, RunResult

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


class Metrics:
    """One host's counters. Its registry is its own, so it leaves the user's metrics alone."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self._attempts = Counter(
            "drover_attempts", "Attempts that ended.", ["status", "error"], registry=registry
        )
        self.write_seconds = Histogram(
            "drover_storage_write_seconds",
            "From asking for a write to its commit.",
            ["operation"],
            buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
            registry=registry,
        )
        self.write_failures = Counter(
            "drover_storage_write_failures",
            "Writes that met a conflict, a lock or a fault.",
            ["operation"],
            registry=registry,
        )

    def count(self, result: RunResult[Any]) -> None:
        self._attempts.labels(result.status, result.error.tag if result.error else "").inc()

    def route(self, life: Lifecycle, access: Access) -> Route:
        async def metrics(request: Request) -> Response:
            (await access.caller(request)).require("admin")  # An operator has only one tenant.
            ledger = life.blueprint.storage.ports.ledger
            now = _Reading(
                *_of_storage(await ledger.backlog(), await ledger.deployment()), *_of_process(life)
            )
            text = generate_latest(self._registry) + generate_latest(now)
            return Response(text, media_type=_TEXT_FORMAT)

        return Route("/metrics", metrics)


class _Reading:
    def __init__(self, *metrics: Metric) -> None:
        self._metrics = metrics

    def collect(self) -> tuple[Metric, ...]:
        return self._metrics


def _of_storage(backlog: Backlog, deployment: Deployment) -> Iterator[Metric]:
    yield _gauge("unsettled", "Submissions that have not settled.", backlog.unsettled)
    yield _by("tenant", "tenant_unsettled", "For the 100 that have most.", backlog.by_tenant)
    yield _gauge("runnable_age_seconds", "The next ready run's wait.", _age(backlog.ready_since))
    yield _gauge("obligation_age_seconds", "Of the oldest unsettled.", _age(backlog.owed_since))
    yield _gauge("safety_stop", "1 during a safety stop.", deployment.safety_stop is not None)


def _of_process(life: Lifecycle) -> Iterator[Metric]:
    if scheduler := life.scheduler:
        yield _gauge("scheduler_active", "1 if it claims, 0 on standby.", scheduler.is_leading)
        yield _gauge("active_attempts", "Runs being worked on.", scheduler.active)
        yield _gauge("workers", "The most attempts at once.", life.blueprint.settings.workers)
        free = Threads.of_this_loop().reserve().value
        yield _gauge("tool_threads_free", "Threads left for sync tools.", free)
    yield _gauge("subscribers", "Open event streams.", life.live.subscribers)
    yield _gauge("subscriber_lag", "The most live events that wait for one.", life.live.lag)
    yield CounterMetricFamily(
        "drover_dropped_events", "Live events that slow subscribers missed.", life.live.dropped
    )
    loads = limited_providers()
    for index, (name, meaning) in enumerate(
        [
            ("open", "Requests under way."),
            ("waiting", "Requests held back."),
            ("limit", "The most."),
        ]
    ):
        values = {provider: load[index] for provider, load in loads.items()}
        yield _by("provider", f"provider_requests_{name}", meaning, values)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"drover_{name}", meaning, value)


def _by(label: str, name: str, meaning: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"drover_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _age(since: float | None) -> float:
    return 0 if since is None else max(0, time.time() - since)
