"""Applies each host's circuit breaker to its lane, and says when a crawl should stop waiting.

The frontier calls this only for a host that has had trouble, so a healthy crawl never gets here.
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
    def __init__(self, job_queue: SchedulerStore, rules: HostLimits) -> None:
        self.paused: dict[str, tuple[HostQueue, Breaker]] = {}  # the hosts whose breakers are open
        self._job_queue = job_queue
        self._rules = rules
        self._checked_at = 0.0
        self._progress = (-1, 0.0)  # how many jobs had ended on all nodes, and since when

    def review(self, lane: HostQueue, outcome: Outcome, now: float) -> list[Outcome]:
        """Show an outcome to the lane's breaker, and return the outcomes that may be stored."""
        breaker = lane.breaker = lane.breaker or Breaker(self._rules.outage_timeout)
        lane.is_probe_out = lane.is_probe_out and not outcome.job.is_probe
        outcomes = breaker.review(outcome, lane.started, lane.served, now)
        if breaker.is_open and lane.name not in self.paused:
            self.paused[lane.name] = lane, breaker
            self._job_queue.set_metadata(BLOCKED + lane.name, breaker.reason)
            log.warning("Pausing %s: %s.", lane.name, printable(breaker.reason.rstrip(".")))
        elif not breaker.is_open and lane.name in self.paused:
            del self.paused[lane.name]
            lane.penalty = min(lane.penalty, 1.0)  # the failed probes say nothing of its pace now
            self._job_queue.set_metadata(BLOCKED + lane.name, "")
            log.warning("%s is serving pages again.", lane.name)
        return outcomes

    def delay(self, lane: HostQueue, breaker: Breaker, outbox: list[Outcome], now: float) -> float:
        """Queue a probe if one is due, and return how long the lane must wait before it starts."""
        if lane.is_probe_out:
            return 0.0 if any(job.is_probe for job in lane.jobs) else POLL
        is_idle = lane.dry and not lane.jobs and not lane.busy
        if breaker.is_open and lane.busy:
            return POLL
        if (breaker.is_open or (is_idle and breaker.held)) and now < breaker.next_try:
            return breaker.next_try - now if breaker.is_open else POLL / 2
        if breaker.wants_probe():
            _send_probe(lane, breaker, is_last_resort=is_idle)
        elif is_idle and breaker.is_open and breaker.held:
            outbox.append(breaker.give_back_one())
            breaker.next_try = now + 1.0  # by then the page can be claimed again
            return POLL
        elif is_idle and breaker.is_open:
            _send_probe(lane, breaker, is_last_resort=True)
        elif is_idle and breaker.held:
            if breaker.probe and self._rules.retries and breaker.is_in_doubt():
                _send_probe(lane, breaker, is_last_resort=True)
            else:
                outbox += breaker.release()
        return 0.0

    def are_all_that_is_left(self, held: int, now: float) -> bool:
        """Say whether every job that remains belongs to a host whose patience has run out."""
        if now - self._checked_at < POLL:
            return False
        self._checked_at, theirs = now, 0
        if not any(breaker.is_exhausted for _, breaker in self.paused.values()):
            return False
        queued = self._job_queue.due_hosts()
        for lane, breaker in self.paused.values():
            has_work = breaker.held or lane.jobs or lane.name in queued
            if (has_work and not breaker.is_exhausted) or lane.busy:
                return False
            theirs += breaker.held + sum(not job.is_probe for job in lane.jobs)
        if held > theirs or self._other_nodes_are_working(now):
            return False
        return not self._job_queue.has_work_outside(list(self.paused))

    def _other_nodes_are_working(self, now: float) -> bool:
        if not self._job_queue.shared:
            return False
        counts = self._job_queue.counts()
        if (ended := counts.done + counts.failed) != self._progress[0]:
            self._progress = ended, now
        return now - self._progress[1] < min(QUIET, self._rules.outage_timeout)


def _send_probe(lane: HostQueue, breaker: Breaker, *, is_last_resort: bool) -> None:
    if breaker.probe:
        lane.jobs.appendleft(replace(breaker.probe, is_last_resort=is_last_resort))
        lane.is_probe_out = True
