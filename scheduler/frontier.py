"""The request queue, as lanes. It hands out only what is due, so no worker ever sleeps.

One thread owns a Frontier. Time is an argument, and nothing here waits.
"""

from collections.abc import Callable

from model.job import Job, Outcome, State
from scheduler.host_queue import HostLimits, HostQueue
from scheduler.job_queue import POLL, SchedulerStore
from scheduler.outages import Outages
from scheduler.timetable import Timetable

LOOK_COST = 2e-5  # for each lane: a broad crawl looks at the backlog less often

# Looks at jobs just claimed, and returns outcomes for those that need no worker and no tick.
Screen = Callable[[list[Job]], list[Outcome]]


class Frontier:
    def __init__(self, job_queue: SchedulerStore, rules: HostLimits, screen: Screen) -> None:
        self.job_queue = job_queue
        self.rules = rules
        self.lanes = Timetable()
        self.outbox: list[Outcome] = []  # ready to be stored
        self.held = 0  # jobs claimed and not yet stored
        self.ran_dry = False  # the last claim found nothing
        self.paused = self.stopping = False
        self._screen = screen
        self._outages = Outages(job_queue, rules)
        self._look_at = self._looked_at = self._swept_at = 0.0

    def pop(self, now: float) -> Job | None:
        """The first job that is due. Call it only when a worker can start at once."""
        if now >= self._look_at:
            self._look(now)
        while not self.paused and (lane := self.lanes.take_due(now)):
            # The tick comes last, so that none is taken in vain.
            if (
                self._passes_breaker(lane, now)
                and self._has_seat(lane, now)
                and self._fill(lane, now)
                and self._take_tick(lane, now)
            ):
                lane.busy += 1
                lane.started += 1
                lane.jobs[0].started = lane.started
                self.lanes.schedule(lane, now)
                return lane.jobs.popleft()
            if self.outbox:
                break  # let the caller store them: screening may go on for a long time
        return None

    def finish(self, outcome: Outcome, now: float) -> None:
        """A worker has ended its turn with a job."""
        job, lane = outcome.job, self.lanes[outcome.job.host]
        lane.busy -= 1
        lane.finished += 1
        lane.learn(outcome, self.rules, now)
        self.lanes.schedule(lane, now)
        if outcome.pause:
            self.job_queue.tick(lane.name, 0.0, outcome.pause)  # tell other nodes, and later runs
        if outcome.state is State.AGAIN:
            job.home = job.home or job.host
            job.host = outcome.next_host or job.host  # a redirect may lead to another host
            self._push_front(job, now)
            return
        job.host = job.home or job.host
        if lane.breaker or (outcome.trouble and self.rules.outage_timeout):
            self.outbox += self._outages.review(lane, outcome, now)
        else:
            self.outbox.append(outcome)

    def stored(self, count: int, now: float) -> None:
        """The backlog has changed: outcomes were stored, or jobs arrived."""
        self.held -= count
        self._look_at = min(self._look_at, self._looked_at + len(self.lanes) * LOOK_COST)

    def tend(self, now: float, *, is_full: bool) -> None:
        """Upkeep. `is_full` says that every worker is busy, which matters to SharedFrontier."""
        if now - self._swept_at > 1.0:
            self._swept_at = now
            self.lanes.forget_idle(now)

    def wait(self, now: float) -> float:
        """How long until `pop` may have something."""
        return POLL if self.paused else max(min(self.lanes.next_due(), self._look_at) - now, 0.0)

    def exhausted(self, now: float) -> bool:
        """No job is left on any node, the page limit is reached, or only blocked hosts remain."""
        if self._outages.paused and self._outages.are_all_that_is_left(self.held, now):
            return True
        if self.held:
            return False
        limit = self.rules.max_pages
        return self.job_queue.is_empty() or bool(limit and self.job_queue.counts().pages >= limit)

    def _look(self, now: float) -> None:
        self._looked_at, self._look_at = now, now + POLL
        for name in self.job_queue.due_hosts():
            self.lanes[name].dry = False
            self.lanes.schedule(self.lanes[name], now)

    def _passes_breaker(self, lane: HostQueue, now: float) -> bool:
        delay = self._outages.delay(lane, lane.breaker, self.outbox, now) if lane.breaker else 0.0
        if delay:
            self.lanes.schedule(lane, now + delay)
        return not delay

    def _has_seat(self, lane: HostQueue, now: float) -> bool:
        """The in-flight limit. A full lane is scheduled again when one of its jobs finishes."""
        limit = self.rules.in_flight
        return not lane.is_reading_robots(self.rules) and (limit is None or lane.busy < limit)

    def _fill(self, lane: HostQueue, now: float) -> bool:
        """Claim jobs if the lane has none in hand, and say whether it has one now."""
        if lane.jobs or lane.dry:
            return bool(lane.jobs)
        # A lane with no rate takes no ticks, so it must ask whether a Retry-After still holds.
        _, pause = (True, 0.0) if lane.interval(self.rules) else self.job_queue.tick(lane.name, 0.0)
        if pause:
            lane.due = lane.paused_until = now + pause
        else:
            lane.jobs.extend(self._claim(lane, now))
        if not lane.jobs:
            self.lanes.schedule(lane, now)
        return bool(lane.jobs)

    def _claim(self, lane: HostQueue, now: float) -> list[Job]:
        jobs = self.job_queue.claim(lane.name, lane.next_batch(now), self.rules.max_pages)
        self.held += len(jobs)
        self.ran_dry = lane.dry = not jobs
        self.outbox += (refused := self._screen(jobs))
        lane.finished += len(refused)
        ended = {outcome.job.id for outcome in refused}
        return [job for job in jobs if job.id not in ended]

    def _take_tick(self, lane: HostQueue, now: float) -> bool:
        if not (interval := lane.interval(self.rules)) or lane.jobs[0].is_cached:
            return True
        granted, wait = self.job_queue.tick(lane.name, interval)
        lane.due = now + wait
        self.lanes.schedule(lane, now)
        return granted

    def _push_front(self, job: Job, now: float) -> None:
        self.lanes[job.host].jobs.appendleft(job)
        self.lanes.schedule(self.lanes[job.host], now)
