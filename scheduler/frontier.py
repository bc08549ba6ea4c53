"""The frontier: the jobs that this process has claimed, in a queue for each host.

It hands out a job only when its host has a free slot and its ticker has fired, so no worker ever
sleeps. One thread owns a Frontier. Time is an argument, and nothing here waits.
"""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from model.job import Job, Outcome, State
from scheduler.host_queue import DueOrder, HostLimits, HostQueue
from scheduler.job_queue import POLL, SchedulerStore
from scheduler.outages import Outages
from scheduler.status import HostStatus, StatusSampler

POLL_COST = 2e-5  # about how many seconds a poll of the store takes for each host
FORGET_SECONDS = 60.0  # an idle host is forgotten after this long, to save memory
MANY_HOSTS = 20_000  # with this many hosts, an idle one is forgotten at once

# Gets jobs just claimed. For each it returns the job to run, or an outcome if it needs no worker.
Prepare = Callable[[list[Job]], Sequence[Job | Outcome]]


class Frontier:
    """Claims jobs from the store, says which is due, and gathers their outcomes for a commit."""

    def __init__(self, store: SchedulerStore, limits: HostLimits, prepare: Prepare) -> None:
        self.store = store
        self.outcomes: list[Outcome] = []  # ready to be committed
        self.is_starved = False  # the last claim found nothing
        self.status: Sequence[HostStatus] = ()  # never changed in place, so any thread may read it
        self._limits = limits
        self._prepare = prepare
        self._hosts: dict[str, HostQueue] = {}
        self._order = DueOrder()
        self._held = 0  # jobs that are claimed and not yet committed
        self._outages = Outages(store, limits)
        self._sampler = StatusSampler()
        self._next_poll = self._last_poll = self._swept_at = 0.0

    def pop(self, now: float) -> Job | None:
        """Return the first job that is due. Call it only when a worker can start at once."""
        if now >= self._next_poll:
            self._poll(now)
        while host := self._order.take_due(now):
            # The tick comes last, so that none is taken in vain.
            if (
                (host.name not in self._outages.breakers or self._passes_breaker(host, now))
                and self._has_slot(host, now)
                and self._has_job(host, now)
                and self._take_tick(host, now)
            ):
                self._order.add(host, now)
                return replace(host.jobs.popleft(), sequence=host.count_start())
            if self.outcomes:
                break  # the caller should commit them, since skipping can go on for a long time
        return None

    def finish(self, outcome: Outcome, now: float) -> None:
        """Take back a job from its worker, and adjust its host's pace to what the host said."""
        job = outcome.job
        host = self._hosts[job.host]
        host.count_finish(is_served=outcome.is_served)
        if outcome.pause:
            host.pause(outcome.pause, now)
            self.store.tick(host.name, 0.0, outcome.pause)  # other nodes and runs obey it too
        host.adjust_pace(outcome.crawl_delay, outcome.slow_to, now)
        self._order.add(host, now)
        if outcome.state is State.AGAIN:
            next_host = outcome.next_host or job.host
            first_host = job.first_host or job.host
            self._push_front(replace(job, host=next_host, first_host=first_host), now)
            return
        if job.first_host:  # the store knows the job under that host
            outcome = replace(outcome, job=replace(job, host=job.first_host))
        if outcome.problem or host.name in self._outages.breakers:
            self.outcomes += self._outages.review(host, outcome, now)
        else:
            self.outcomes.append(outcome)

    def take_outcomes(self) -> list[Outcome]:
        """Hand over the outcomes to commit. Their jobs count as held until `committed`."""
        outcomes, self.outcomes = self.outcomes, []
        ready = []
        for outcome in outcomes:
            job = outcome.job
            if job.has_on_error and outcome.state is State.FAILED and job.failure is None:
                # Only now is the failure final. What `on_error` yields is committed with it.
                again = replace(job, failure=outcome, first_host=job.host, is_cached=True)
                self._push_front(again, self._last_poll)
            else:
                ready.append(outcome)
        return ready

    def committed(self, count: int, now: float) -> None:
        """Note that this many outcomes are in the store, which may now have new jobs."""
        self._held -= count
        # Poll for those soon. A broad crawl waits a little, or it would do nothing but poll.
        self._next_poll = min(self._next_poll, self._last_poll + len(self._hosts) * POLL_COST)

    def is_exhausted(self, now: float) -> bool:
        """Say whether the work is over.

        An empty queue proves nothing while a job is held, since its outcome may bring new jobs.
        The work is also over at the page limit, and when only blocked hosts have jobs left.
        """
        if self._outages.paused and self._outages.are_all_that_is_left(self._held, now):
            return True
        if self._held:
            return False
        if self.store.is_empty():
            return True
        limit = self._limits.max_pages
        return limit is not None and self.store.counts().pages >= limit

    def seconds_until_due(self, now: float) -> float:
        """Return how long it is until `pop` may have a job."""
        return max(min(self._order.next_due(), self._next_poll) - now, 0.0)

    def maintain(self, now: float, *, is_full: bool = False, is_stopping: bool = False) -> None:
        """Once a second, sample the status and forget idle hosts. SharedFrontier does more."""
        if now - self._swept_at <= 1.0:
            return
        self._swept_at = now
        self.status = self._sampler.sample(self._hosts.values(), self._outages, now)
        patience = FORGET_SECONDS if len(self._hosts) < MANY_HOSTS else 0.0
        for host in list(self._hosts.values()):
            if now - max(host.claimed_at, host.due) > patience and not self._is_in_use(host):
                del self._hosts[host.name]
                self._outages.breakers.pop(host.name, None)

    def _is_in_use(self, host: HostQueue) -> bool:
        breaker = self._outages.breakers.get(host.name)
        if breaker and (breaker.held or breaker.is_open):
            return True
        return host.name in self._order or bool(host.in_flight or host.jobs)

    def _poll(self, now: float) -> None:
        """Ask the store which hosts have jobs."""
        self._last_poll = now
        self._next_poll = now + POLL
        for name in self.store.due_hosts():
            host = self._host(name)
            host.expect_jobs()
            self._order.add(host, now)

    def _passes_breaker(self, host: HostQueue, now: float) -> bool:
        delay, released = self._outages.advance(host, now)
        self.outcomes += released
        if delay:
            self._order.add(host, now + delay)
        return not delay

    def _has_slot(self, host: HostQueue, now: float) -> bool:
        """Apply the in-flight limit. A full host is due again when one of its jobs ends."""
        limit = self._limits.in_flight
        return not host.is_reading_robots() and (limit is None or host.in_flight < limit)

    def _has_job(self, host: HostQueue, now: float) -> bool:
        """Claim jobs if the host has none in hand, and say whether it has one now."""
        if host.jobs or not host.has_more:
            return bool(host.jobs)
        pause = 0.0
        if not host.interval():
            # A host with no rate limit skips `_take_tick`. Its stored ticker may still hold a
            # Retry-After from another node or an earlier process, so that is looked up here.
            _, pause = self.store.tick(host.name, 0.0)
        if pause:
            host.pause(pause, now)
        else:
            host.jobs.extend(self._claim(host, now))
        if not host.jobs:
            self._order.add(host, now)
        return bool(host.jobs)

    def _claim(self, host: HostQueue, now: float) -> list[Job]:
        claimed = self.store.claim(host.name, host.claim_size(now), self._limits.max_pages)
        self._held += len(claimed)
        self.is_starved = not claimed
        prepared = self._prepare(claimed) if claimed else ()
        ended = [each for each in prepared if isinstance(each, Outcome)]
        self.outcomes += ended
        host.count_claim(len(claimed), len(ended))
        return [each for each in prepared if isinstance(each, Job)]

    def _take_tick(self, host: HostQueue, now: float) -> bool:
        interval = host.interval()
        if not interval or host.jobs[0].is_cached:
            return True
        granted, wait = self.store.tick(host.name, interval)
        host.wait_until(now + wait)
        self._order.add(host, now)
        return granted

    def _push_front(self, job: Job, now: float) -> None:
        host = self._host(job.host)
        host.jobs.appendleft(job)
        self._order.add(host, now)

    def _host(self, name: str) -> HostQueue:
        if name not in self._hosts:
            self._hosts[name] = HostQueue(name, self._limits)
        return self._hosts[name]
