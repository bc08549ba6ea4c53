"""The frontier of a task consumer, or of one node of many. A crawl in one process needs none of it.

It shares each lane's in-flight limit, hoards no jobs, and is wary of those that a dead node held.
"""

from model.job import Job, Outcome, State
from scheduler.frontier import LOOK_COST, Frontier, Screen
from scheduler.host_queue import HostLimits, HostQueue
from scheduler.job_queue import POLL, SchedulerStore
from scheduler.quarantine import Quarantine

HOARDING = 1.0  # seconds for which a claimed job may wait for a worker


class SharedFrontier(Frontier):
    def __init__(self, job_queue: SchedulerStore, rules: HostLimits, screen: Screen) -> None:
        super().__init__(job_queue, rules, screen)
        self._quarantine = Quarantine(rules.retries)
        self._claimed_at = self._tended_at = self._audited_at = 0.0

    def stored(self, count: int, now: float) -> None:
        super().stored(count, now)
        if suspect := self._quarantine.advance(self.held):
            self._push_front(suspect, now)

    def tend(self, now: float, *, is_full: bool) -> None:
        if now - self._tended_at < POLL:
            return
        self._tended_at = now
        super().tend(now, is_full=is_full)
        self.outbox += self._quarantine.give_up(now)
        if self.stopping:  # its last job may take hours
            self.job_queue.stop_claiming()
        for lane in self.lanes.values() if is_full or self.stopping else ():
            if now - max(lane.seats_at, lane.claimed_at) >= HOARDING:
                self._give_back(lane)
        if self.job_queue.shared and not self.held and now - self._audited_at > 1.0:
            self._audited_at = now
            if self.job_queue.counts().running:  # a server that restarted may think some are ours
                self.job_queue.release()

    def _look(self, now: float) -> None:
        super()._look(now)
        if self.ran_dry:
            # Other nodes queue links unseen, and are likeliest to while work has just been about.
            soon = max(now - self._claimed_at, 0.002) + len(self.lanes) * LOOK_COST
            self._look_at = now + min(soon, POLL)

    def _fill(self, lane: HostQueue, now: float) -> bool:
        return bool(lane.jobs) if self._quarantine.active else super()._fill(lane, now)

    def _claim(self, lane: HostQueue, now: float) -> list[Job]:
        before = len(self.outbox)  # what the screen refuses is added to it
        jobs = super()._claim(lane, now)
        self._claimed_at = self._claimed_at if lane.dry else now
        if any(o.state is State.RETURNED and not o.delay for o in self.outbox[before:]):
            lane.due = now + 3 * POLL  # they were left to another node, so let it get to them
        jobs = self._quarantine.sort(jobs, self.outbox, now)
        return [suspect] if (suspect := self._quarantine.advance(self.held)) else jobs

    # A seat is the right to one request in flight. The nodes' seats add up to the limit.

    def _has_seat(self, lane: HostQueue, now: float) -> bool:
        if (limit := self.rules.in_flight) is None or lane.is_reading_robots(self.rules):
            return super()._has_seat(lane, now)
        if lane.dry and not lane.jobs and not lane.busy and now - lane.claimed_at >= POLL:
            self._leave(lane)
        elif now - lane.seats_at >= POLL:
            lane.seats = self.job_queue.take_slots(lane.name, max(lane.busy, lane.seats), limit)
            lane.seats_at = now
        if lane.seats_at and (not lane.seats or (lane.dry and not lane.busy)):
            self.lanes.schedule(lane, now + POLL / 20)
        return lane.busy < lane.seats

    def _give_back(self, lane: HostQueue) -> None:
        """No worker can start: let other nodes have the seats and jobs that are only held."""
        while lane.jobs and not (lane.jobs[-1].home or lane.jobs[-1].crashes):
            self.outbox.append(Outcome(lane.jobs.pop(), State.RETURNED))
        if not lane.busy:
            self._leave(lane)
        elif lane.seats > lane.busy:
            lane.seats = min(self.job_queue.take_slots(lane.name, lane.busy, lane.busy), lane.busy)

    def _leave(self, lane: HostQueue) -> None:
        if lane.seats_at:
            lane.seats, lane.seats_at = self.job_queue.take_slots(lane.name, 0, 0), 0.0
