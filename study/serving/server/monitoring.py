"""What the server tells its operators: metrics for Prometheus, and a log that can't be flooded."""

import math
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from data.errors import DataWarning
from study.serving.server.live_model import LiveModel
from study.serving.server.log_files import logger

SECONDS_BETWEEN_WARNINGS = 60
_SECONDS = (0.001, 0.002, 0.003, 0.005, 0.0075, 0.01, 0.015, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Monitor:
    def __init__(self, live: LiveModel, time_zone: str | None) -> None:
        self._live, self._time_zone, self._warned_at = live, time_zone, -math.inf
        own = self.registry = CollectorRegistry()
        self.requests = Counter(
            "dcap_requests", "Requests to score.", ["path", "status"], registry=own
        )
        self.seconds = Histogram(
            "dcap_request_seconds", "Time to answer.", ["path"], buckets=_SECONDS, registry=own
        )
        self.rows = Counter("dcap_scored_rows", "Rows that were scored.", registry=own)
        self.expected_positives = Counter(
            "dcap_expected_positives", "The sum of the scored rows' probabilities.", registry=own
        )
        self._warnings = Counter(
            "dcap_data_warnings", "Fields that were unknown unusually often.", registry=own
        )
        ProcessCollector(registry=own)
        own.register(self)

    def collect(self) -> Iterator[Metric]:
        live, served = self._live, self._live.served
        model = GaugeMetricFamily("dcap_model_info", "The served model.", labels=["id", "label"])
        model.add_metric([served.id, served.model.label], 1)
        yield model
        yield CounterMetricFamily("dcap_model_swaps", "Changes of model.", live.swaps)
        yield CounterMetricFamily("dcap_model_refusals", "Unusable new models.", live.refusals)
        yield GaugeMetricFamily("dcap_problems", "Problems that /health lists.", len(live.problems))
        if (age := served.state_age(self._time_zone)) is not None:
            yield GaugeMetricFamily("dcap_state_age_seconds", "Since the last known event.", age)

    @contextmanager
    def counting_warnings(self) -> Iterator[None]:
        """By default Python would print each warning about a request, and remember it for ever."""
        with warnings.catch_warnings(action="always", category=DataWarning):
            show_others = warnings.showwarning

            def show(message: Warning | str, *details: object, **more: object) -> None:
                if not isinstance(message, DataWarning):
                    show_others(message, *details, **more)  # type: ignore[arg-type]
                    return
                self._warnings.inc()
                if time.monotonic() - self._warned_at > SECONDS_BETWEEN_WARNINGS:
                    self._warned_at = time.monotonic()
                    logger.warning("%s", message)

            warnings.showwarning = show
            yield
