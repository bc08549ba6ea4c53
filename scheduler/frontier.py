"""The request queue, as lanes. It hands out only what is due, so no worker ever sleeps.

One thread owns a Frontier. Time is an argument, and nothing here waits.
"""

import heapq
import itertools
from collections.abc import Callable

from model.job import Job, Outcome, State
from scheduler import sharing
from scheduler.backlog import POLL, Backlog
from scheduler.lane import Lane, Rules
from scheduler.quarantine import Quarantine

FORGET = 60.0
LOOK_COST = 2e-5  # for each lane: a broad crawl looks at the backlog less often

# Looks at jobs just claimed, and returns outcomes for those that need no worker and no tick.
Screen = Callable[[list[Job]], list[Outcome]]


class Frontier:
    def __init__(self, backlog: Backlog, rules: Rules, screen: Screen) -> None:
        self.backlog = backlog
        self.rules = rules
        self.lanes: dict[str, Lane] = {}
        self.outbox: list[Outcome] = []  # ready to be stored
        self.held = 0  # jobs claimed and not yet stored
        self.ran_dry = False  # the last claim found nothing
        self.paused = False
        self._screen = screen
        self._quarantine = Quarantine(rules.retries)
        self._heap: list[tuple[float, int, Lane]] = []  # lanes by due time, then in turn
        self._turn = itertools.count()
        self._look_at = self._looked_at = self._swept_at = self._claimed_at = 0.0

    def pop(self, now: float) -> Job | None:
        """The first job that is due. Call it only when a worker can start at once."""
        if self.paused:
            return None
        if now >= self._look_at:
            self._look(now)
        while self._heap and self._heap[0][0] <= now:
            lane = heapq.heappop(self._heap)[2]
            lane.scheduled = False
            if job := self._serve(lane, now):
                return job
            if self.outbox:
                break  # let the caller store them: screening may go on for a long time
        return None

    def finish(self, outcome: Outcome, now: float) -> None:
        """A worker has ended its turn with a job."""
        job = outcome.job
        lane = self.lanes[job.lane]
        lane.busy -= 1
        lane.finished += 1
        lane.learn(outcome, self.rules, now)
        if outcome.pause:
            self.backlog.tick(lane.name, 0.0, outcome.pause)  # tell other nodes, and later runs
        self._schedule(lane, now)
        if outcome.state is State.AGAIN:
            job.home, job.lane = job.home or job.lane, outcome.next_lane or job.lane
            self._push_front(job, now)
        else:
            job.lane = job.home or job.lane
            self.outbox.append(outcome)

    def stored(self, count: int, now: float) -> None:
        """The backlog has changed: outcomes were stored, or jobs arrived."""
        self.held -= count
        self._look_at = min(self._look_at, self._looked_at + len(self.lanes) * LOOK_COST)
        if suspect := self._quarantine.advance(self.held):
            self._push_front(suspect, now)

    def tend(self, now: float, *, is_full: bool) -> None:
        """Upkeep, ten times a second. `is_full` says that every worker is busy."""
        self.outbox += self._quarantine.give_up(now)
        if is_full and self.backlog.shared:
            self.outbox += sharing.give_back(self.backlog, self.lanes.values(), now)

    def wait(self, now: float) -> float:
        """How long until `pop` may have something."""
        due = min(self._heap[0][0], self._look_at) if self._heap else self._look_at
        return POLL if self.paused else max(due - now, 0.0)

    def exhausted(self) -> bool:
        """No job is left on any node, or the page limit is reached."""
        if self.held:
            return False
        limit = self.rules.max_pages
        return self.backlog.drained() or (
            limit is not None and self.backlog.counts().pages >= limit
        )

    def _serve(self, lane: Lane, now: float) -> Job | None:
        if lane.due > now:
            self._schedule(lane, now)
            return None
        if not self._has_seat(lane, now) or not (lane.jobs or self._refill(lane, now)):
            return None
        if interval := lane.interval(self.rules):
            granted, wait = self.backlog.tick(lane.name, interval)
            lane.due = now + wait
            if not granted:
                self._schedule(lane, now)
                return None
        lane.busy += 1
        lane.started += 1
        self._schedule(lane, now)
        return lane.jobs.popleft()

    def _has_seat(self, lane: Lane, now: float) -> bool:
        """The in-flight limit. A full lane is scheduled again when one of its jobs finishes."""
        limit = self.rules.in_flight
        if self.rules.probe and lane.spacing is None and lane.busy:
            return False
        if limit is None or not self.backlog.shared:
            return limit is None or lane.busy < limit
        sharing.renew_seats(self.backlog, lane, limit, now)
        if lane.seats_at and (not lane.seats or (lane.dry and not lane.busy)):
            self._schedule(lane, now + POLL / 20)
        return lane.busy < lane.seats

    def _refill(self, lane: Lane, now: float) -> bool:
        if lane.dry or self._quarantine.active:
            return False
        if not lane.interval(self.rules) and (wait := self.backlog.tick(lane.name, 0.0)[1]):
            lane.due = lane.paused_until = now + wait  # another node was told to wait
            self._schedule(lane, now)
            return False
        jobs = self.backlog.claim(lane.name, lane.next_batch(now), self.rules.max_pages)
        self.held += len(jobs)
        self.ran_dry = lane.dry = not jobs
        self._claimed_at = now if jobs else self._claimed_at
        if refused := self._screen(jobs):
            self.outbox += refused
            ended = {id(outcome.job) for outcome in refused}
            jobs = [job for job in jobs if id(job) not in ended]
            lane.finished += len(refused)
            if any(outcome.state is State.RETURNED and not outcome.delay for outcome in refused):
                lane.due = now + 3 * POLL  # they were left to another node, so let it get to them
        lane.jobs.extend(self._quarantine.sort(jobs, self.outbox, now))
        if suspect := self._quarantine.advance(self.held):
            lane.jobs.append(suspect)
        if not lane.jobs:
            self._schedule(lane, now)
        return bool(lane.jobs)

    def _look(self, now: float) -> None:
        # Other nodes queue links unseen, and are likeliest to while work has just been about.
        soon = max(now - self._claimed_at, 0.002) if self.backlog.shared and self.ran_dry else POLL
        self._looked_at, self._look_at = now, now + min(soon + len(self.lanes) * LOOK_COST, POLL)
        for name in self.backlog.lanes():
            lane = self._lane(name)
            lane.dry = False
            self._schedule(lane, now)
        if now - self._swept_at > 1.0:
            self._swept_at = now
            self._sweep(now)

    def _sweep(self, now: float) -> None:
        """Forget idle lanes, so that memory does not grow with the number of hosts."""
        patience = FORGET if len(self.lanes) < 20_000 else 0.0
        for lane in list(self.lanes.values()):
            idle = not (lane.scheduled or lane.busy or lane.jobs or lane.seats)
            if idle and now - max(lane.claimed_at, lane.due) > patience:
                del self.lanes[lane.name]
        if self.backlog.shared and not self.held and self.backlog.counts().running:
            self.backlog.release()  # a server that restarted may think this node still holds some

    def _push_front(self, job: Job, now: float) -> None:
        lane = self._lane(job.lane)
        lane.jobs.appendleft(job)
        self._schedule(lane, now)

    def _lane(self, name: str) -> Lane:
        if name not in self.lanes:
            self.lanes[name] = Lane(name)
        return self.lanes[name]

    def _schedule(self, lane: Lane, earliest: float) -> None:
        if not lane.scheduled:
            lane.scheduled = True
            heapq.heappush(self._heap, (max(lane.due, earliest), next(self._turn), lane))
