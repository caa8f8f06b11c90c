"""The proxy's live view: a line for each miss as it happens, and counters for Prometheus.

The engine runs in a process of its own. In a thread it would hold the interpreter's lock, and
with it every stream that the proxy is passing on.
"""

import multiprocessing
import os
import signal
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from threading import Condition, Thread
from time import sleep

from prometheus_client import CollectorRegistry, Counter, disable_created_metrics, generate_latest
from prometheus_client.core import CounterMetricFamily

from coldspot.capture.app_labels import AppLabels
from coldspot.capture.fixing import FixCount
from coldspot.capture.logfile import Written
from coldspot.capture.window import Judged, RecentCalls
from coldspot.providers import Catalog, Config
from coldspot.render.escape import plain
from coldspot.render.figures import usd

MOST_WAITING_BYTES = 64 << 20
MOST_MODELS = 100
"""Further models are counted as "other", so that the counters cannot grow without end."""
PAUSE_SECONDS = 0.2
"""After each batch: judging fifty calls at once costs little more than judging one."""
LAST_BATCH_SECONDS = 3

_COUNTERS = {
    "calls": ("Model calls that were answered.", "model", "app"),
    "tokens": ("Tokens, as the provider counted them.", "model", "app", "kind"),
    "cost_usd": ("What the priced calls cost.", "model", "app"),
    "unpriced_calls": ("Calls that are in no dollar figure.", "model", "app"),
    "misses": ("Calls that missed the cache.", "model", "app", "cause"),
    "miss_cost_usd": ("What the misses cost over hits.", "model", "app", "cause"),
    "unjudged_calls": ("Calls that were logged but are in no other counter.",),
}


class _FixCounters:
    """The fixer does the counting, and is asked at each scrape."""

    def __init__(self, counts: Callable[[], Mapping[str, FixCount]]) -> None:
        self._counts = counts

    def collect(self) -> list[CounterMetricFamily]:
        meaning = "Requests of a fix's app, by whether the fix changed them."
        family = CounterMetricFamily("coldspot_fixes", meaning, labels=["fix", "outcome"])
        for id, count in self._counts().items():
            for outcome, requests in count._asdict().items():
                family.add_metric([id, outcome], requests)
        return [family]


class LiveView:
    def __init__(
        self,
        config: Config,
        on_miss: Callable[[str], None],
        on_warning: Callable[[str], None],
        fix_counts: Callable[[], Mapping[str, FixCount]],
    ) -> None:
        self._config, self._on_miss, self._on_warning = config, on_miss, on_warning
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = CollectorRegistry()
        self._counters = {
            name: Counter(name, meaning, labels, namespace="coldspot", registry=self._registry)
            for name, (meaning, *labels) in _COUNTERS.items()
        }
        self._registry.register(_FixCounters(fix_counts))
        self._models: set[str] = set()
        self._changed = Condition()
        self._waiting: list[bytes] = []
        self._waiting_bytes = 0
        self._stopping = False

    def metrics(self) -> bytes:
        return generate_latest(self._registry)

    def add(self, written: Written) -> None:
        """Never waits: where the engine cannot keep up, the line is only counted."""
        line = b"".join(written.line)
        with self._changed:
            if self._waiting_bytes > MOST_WAITING_BYTES:
                self._counters["unjudged_calls"].inc()
                return
            self._waiting.append(line)
            self._waiting_bytes += len(line)
            self._changed.notify()

    @contextmanager
    def running(self) -> Iterator[None]:
        self._engine = self._start_engine()
        thread = Thread(target=self._run, daemon=True)
        thread.start()
        try:
            yield
        finally:
            with self._changed:
                self._stopping = True
                self._changed.notify()
            thread.join(LAST_BATCH_SECONDS)
            self._engine.shutdown()

    def _start_engine(self) -> ProcessPoolExecutor:
        engine = ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), _open, (self._config,)
        )
        engine.submit(_judge, []).result()
        return engine

    def _run(self) -> None:
        while lines := self._next_batch():
            try:
                for app, judged in self._engine.submit(_judge, lines).result():
                    self._tell(app, judged)
            except Exception as error:
                self._counters["unjudged_calls"].inc(len(lines))
                if self._stopping:
                    return
                self._on_warning(f"Calls were logged but not judged: {error!r}")
                if isinstance(error, BrokenExecutor):
                    self._engine = self._start_engine()
            sleep(PAUSE_SECONDS)

    def _next_batch(self) -> list[bytes]:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._stopping)
            lines, self._waiting, self._waiting_bytes = self._waiting, [], 0
        return lines

    def _tell(self, app: str, judged: Judged) -> None:
        call, counters = judged.call, self._counters
        if len(self._models) < MOST_MODELS:
            self._models.add(call.model)
        model = call.model if call.model in self._models else "other"
        if call.observed:
            for kind in call.observed.__struct_fields__:
                counters["tokens"].labels(model, app, kind).inc(
                    max(0, getattr(call.observed, kind))
                )
        if call.cost_usd is None:
            counters["unpriced_calls"].labels(model, app).inc()
        else:
            counters["cost_usd"].labels(model, app).inc(call.cost_usd)
        for cause, lost in judged.lost_usd.items():
            counters["misses"].labels(model, app, cause).inc()
            if call.cost_usd is not None:
                counters["miss_cost_usd"].labels(model, app, cause).inc(max(0.0, lost))
        counters["calls"].labels(model, app).inc()
        if breaks := [each for each in call.breaks if each.cause in judged.lost_usd]:
            causes = ", ".join(f"{b.cause} at {b.path}" if b.path else b.cause for b in breaks)
            cost = usd(None if call.cost_usd is None else sum(judged.lost_usd.values()))
            self._on_miss(
                plain(f"{call.time:%H:%M:%S}Z  miss  {cost}  {causes}  {call.model}  {call.id}")
            )


_window: RecentCalls
_apps: AppLabels
"""In the engine's process."""


def _open(config: Config) -> None:
    global _window, _apps
    _window, _apps = RecentCalls(config), AppLabels(Catalog(config))
    for number in signal.SIGINT, signal.SIGTERM:  # Sent to the whole group; the proxy decides.
        signal.signal(number, signal.SIG_IGN)
    Thread(target=_end_with_the_proxy, daemon=True).start()


def _end_with_the_proxy() -> None:
    """Also after `kill -9`, which leaves the proxy no chance to say so."""
    if proxy := multiprocessing.parent_process():
        proxy.join()
        os._exit(0)


def _judge(lines: list[bytes]) -> list[tuple[str, Judged]]:
    """Each call that was answered, with its app's label."""
    by_app = defaultdict(list)
    for line in lines:
        by_app[_apps.of_line(line)].append(line)
    return [(app, judged) for app, own in by_app.items() for judged in _window.judge(own)]
