"""Applies each host's circuit breaker to its queue, and says when a crawl should stop waiting.

The frontier calls this only for a host that has had a problem, so a healthy crawl never gets here.
"""

import logging

from msgspec.structs import replace

from model.job import Outcome
from scheduler.breaker import Breaker
from scheduler.host_queue import HostLimits, HostQueue
from scheduler.job_queue import BLOCKED, POLL, SchedulerStore
from support.text import printable

QUIET = 10.0  # seconds for which no other node may have ended a job, before this one stops
log = logging.getLogger("skitter")


class Outages:
    """The circuit breakers of the hosts that have had a problem."""

    def __init__(self, store: SchedulerStore, limits: HostLimits) -> None:
        self.breakers: dict[str, Breaker] = {}
        self.paused: dict[str, HostQueue] = {}  # the hosts whose breakers are open
        self._store = store
        self._limits = limits
        self._probing: set[str] = set()  # the hosts that have a probe queued or in flight
        self._checked_at = 0.0
        self._ended = -1  # how many jobs had ended on all nodes...
        self._ended_at = 0.0  # ...and since when that has been so

    def review(self, host: HostQueue, outcome: Outcome, now: float) -> list[Outcome]:
        """Show an outcome to the host's breaker, and return the outcomes that may be committed."""
        if not self._limits.outage_timeout:
            return [outcome]
        if host.name not in self.breakers:
            self.breakers[host.name] = Breaker(self._limits.outage_timeout)
        breaker = self.breakers[host.name]
        if outcome.job.is_probe:
            self._probing.discard(host.name)
        outcomes = breaker.review(outcome, host.started, host.served, now)
        if breaker.is_open and host.name not in self.paused:
            self.paused[host.name] = host
            self._store.set_metadata(BLOCKED + host.name, breaker.reason)
            log.warning("Pausing %s: %s.", host.name, printable(breaker.reason.rstrip(".")))
        elif not breaker.is_open and host.name in self.paused:
            del self.paused[host.name]
            host.recover()
            self._store.set_metadata(BLOCKED + host.name, "")
            log.warning("%s is serving pages again.", host.name)
        return outcomes

    def advance(self, host: HostQueue, now: float) -> tuple[float, list[Outcome]]:
        """Queue a probe if one is due.

        Return how long the host must wait, and any outcomes that its breaker has let go of.
        """
        breaker, is_idle = self.breakers[host.name], host.is_idle()
        if host.name in self._probing:
            is_queued = any(job.is_probe for job in host.jobs)
            return (0.0 if is_queued else POLL), []
        if breaker.is_open and host.in_flight:
            return POLL, []
        if breaker.is_open and now < breaker.next_try:
            return breaker.next_try - now, []
        if is_idle and breaker.held and now < breaker.next_try:
            return POLL / 2, []  # new links may yet arrive, and they would explain the failures
        if breaker.wants_probe():
            self._queue_probe(host, is_last_resort=is_idle)
        elif is_idle and breaker.is_open and breaker.held:
            return POLL, [breaker.give_back_one(now)]
        elif is_idle and breaker.is_open:
            self._queue_probe(host, is_last_resort=True)
        elif is_idle and breaker.held:
            if not (breaker.probe and self._limits.retries and breaker.is_in_doubt()):
                return 0.0, breaker.release()
            self._queue_probe(host, is_last_resort=True)
        return 0.0, []

    def are_all_that_is_left(self, held: int, now: float) -> bool:
        """Say whether every job that remains belongs to a host whose patience has run out."""
        if now - self._checked_at < POLL:
            return False
        self._checked_at = now
        if not any(self.breakers[name].is_exhausted for name in self.paused):
            return False
        queued = self._store.due_hosts()
        held_by_paused = 0
        for name, host in self.paused.items():
            breaker = self.breakers[name]
            has_work = breaker.held or host.jobs or name in queued
            if (has_work and not breaker.is_exhausted) or host.in_flight:
                return False
            held_by_paused += breaker.held + sum(not job.is_probe for job in host.jobs)
        if held > held_by_paused or self._other_nodes_are_working(now):
            return False
        return not self._store.has_work_outside(list(self.paused))

    def _other_nodes_are_working(self, now: float) -> bool:
        if not self._store.shared:
            return False
        counts = self._store.counts()
        if counts.done + counts.failed != self._ended:
            self._ended = counts.done + counts.failed
            self._ended_at = now
        return now - self._ended_at < min(QUIET, self._limits.outage_timeout)

    def _queue_probe(self, host: HostQueue, *, is_last_resort: bool) -> None:
        if probe := self.breakers[host.name].probe:
            host.jobs.appendleft(replace(probe, is_last_resort=is_last_resort))
            self._probing.add(host.name)
