"""--trace: prints each hand-over. It wraps the objects of one run, so when off it costs nothing."""

import inspect
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import msgspec

from model.job import Job, Outcome
from scheduler.queued import QueuedScheduler
from support.text import printable, redact


class Trace:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._names: dict[int, str] = {}

    def watch_scheduler(self, scheduler: QueuedScheduler) -> None:
        def stored(kept: list[Outcome], *_: Any) -> None:
            for outcome in kept:
                items = len(outcome.record.identities) if outcome.record else 0
                self.say("stored", f"{_label(outcome.job)} {outcome.state}, items: {items}")

        def submitted(jobs: list[Job], *_: Any) -> None:
            for job in jobs:
                self.say("submitted", _label(job))

        def dispatched(job: Job | None, *_: Any) -> None:
            if job:
                self.say("dispatched", _label(job))

        def ready(*args: Any) -> None:
            self.say("worker ready", "")  # first, or the other threads' lines could overtake it
            worker_ready(*args)

        requests, worker_ready = scheduler.requests, scheduler.worker_ready
        _after(requests.job_queue, "claim", submitted)
        _after(requests, "pop", dispatched)
        vars(scheduler)["worker_ready"] = ready
        _after(requests.job_queue, "commit", stored)

    def watch_crawler(self, fetcher: object, parsing: object) -> None:
        def parsed(outcome: Outcome, *_: Any) -> None:
            self.say(
                "parsed",
                f"{_label(outcome.job)} {outcome.reason or f'new links: {len(outcome.jobs)}'}",
            )

        for ending in ("", "_async"):
            _after(
                fetcher, f"fetch{ending}", lambda r, *_: self.say("fetched", f"{r.url} {r.status}")
            )
            _after(parsing, f"parse{ending}", parsed)

    def say(self, event: str, what: str) -> None:
        name = (
            threading.current_thread().name.removeprefix("skitter-").replace("MainThread", "engine")
        )
        if name == "worker":
            name = self._names.setdefault(threading.get_ident(), f"worker-{len(self._names) + 1}")
        line = f"{time.monotonic() - self._started:7.3f}  {name:<10} {event:<12} {what}".rstrip()
        sys.stderr.write(printable(redact(line)) + "\n")


def _label(job: Job) -> str:
    return str(msgspec.json.decode(job.payload).get("url"))


def _after(owner: object, name: str, report: Callable[..., None]) -> None:
    method = getattr(owner, name)

    def plain(*args: Any) -> Any:
        report(result := method(*args), *args)
        return result

    async def awaited(*args: Any) -> Any:
        report(result := await method(*args), *args)
        return result

    setattr(owner, name, awaited if inspect.iscoroutinefunction(method) else plain)
