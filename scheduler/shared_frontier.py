"""The frontier for several nodes, and for task queues. A crawl in one process needs none of it."""

from typing import NamedTuple

from model.job import Job, Outcome, State
from scheduler.frontier import POLL_COST, Frontier, Prepare
from scheduler.host_queue import HostLimits, HostQueue
from scheduler.job_queue import POLL, SchedulerStore
from scheduler.quarantine import Quarantine

MAX_HOLD = 1.0  # seconds for which a claimed job may wait for a worker


class Slots(NamedTuple):
    """This node's share of a host's in-flight limit, and when the store last gave it."""

    share: int = 0
    asked_at: float = 0.0


class SharedFrontier(Frontier):
    """A frontier that leaves room for other nodes.

    It takes each host's slots from the store, so that the in-flight limit holds across nodes. It
    gives back jobs that it cannot start soon. It runs a dead node's jobs one at a time, since one
    of them may have caused the crash.
    """

    def __init__(self, store: SchedulerStore, limits: HostLimits, prepare: Prepare) -> None:
        super().__init__(store, limits, prepare)
        self._slots: dict[str, Slots] = {}  # by host
        self._quarantine = Quarantine(limits.retries)
        self._claimed_at = self._maintained_at = self._checked_at = 0.0

    def committed(self, count: int, now: float) -> None:
        """Also start the suspect job, if the others have now ended."""
        super().committed(count, now)
        if suspect := self._quarantine.release(self._held):
            self._push_front(suspect, now)

    def maintain(self, now: float, *, is_full: bool = False, is_stopping: bool = False) -> None:
        """Also give back what this node cannot use. `is_full` says that every worker is busy."""
        if now - self._maintained_at < POLL:
            return
        self._maintained_at = now
        super().maintain(now)
        self.outcomes += self._quarantine.give_up(now)
        if is_stopping:  # its last job may take hours
            self.store.stop_claiming()
        if is_full or is_stopping:
            for host in self._hosts.values():
                self._give_back(host, now)
        if self.store.shared and not self._held and now - self._checked_at > 1.0:
            self._checked_at = now
            if self.store.counts().running:  # a server that restarted may think that some are ours
                self.store.release()

    def _is_in_use(self, host: HostQueue) -> bool:
        return host.name in self._slots or super()._is_in_use(host)

    def _poll(self, now: float) -> None:
        super()._poll(now)
        if self.is_starved:
            # Other nodes add links without telling us, most often just after work has been about.
            soon = max(now - self._claimed_at, 0.002) + len(self._hosts) * POLL_COST
            self._next_poll = now + min(soon, POLL)

    def _has_job(self, host: HostQueue, now: float) -> bool:
        if host.jobs or self._quarantine.is_active:
            return bool(host.jobs)
        return super()._has_job(host, now)

    def _claim(self, host: HostQueue, now: float) -> list[Job]:
        before = len(self.outcomes)
        jobs = super()._claim(host, now)
        if host.has_more:
            self._claimed_at = now
        if any(each.state is State.RETURNED and not each.delay for each in self.outcomes[before:]):
            host.wait_until(now + 3 * POLL)  # they were left to another node, which needs a moment
        jobs, outcomes = self._quarantine.admit(jobs, now)
        self.outcomes += outcomes
        suspect = self._quarantine.release(self._held)
        return [suspect] if suspect else jobs

    def _has_slot(self, host: HostQueue, now: float) -> bool:
        limit = self._limits.in_flight
        if limit is None or host.is_reading_robots():
            return super()._has_slot(host, now)
        if host.is_idle() and now - host.claimed_at >= POLL:
            self._give_up_slots(host)
            return False
        slots = self._slots.get(host.name, Slots())
        if now - slots.asked_at >= POLL:
            share = self.store.take_slots(host.name, max(host.in_flight, slots.share), limit)
            slots = self._slots[host.name] = Slots(share, now)
        if not slots.share or not (host.has_more or host.in_flight):
            self._order.add(host, now + POLL / 20)  # no job of its own will bring it back
        return host.in_flight < slots.share

    def _give_back(self, host: HostQueue, now: float) -> None:
        """Let other nodes have the jobs and slots that the host has held for too long."""
        slots = self._slots.get(host.name, Slots())
        if now - max(slots.asked_at, host.claimed_at) < MAX_HOLD:
            return
        while host.jobs and not (host.jobs[-1].first_host or host.jobs[-1].crashes):
            self.outcomes.append(Outcome(host.jobs.pop(), State.RETURNED))
        if not host.in_flight:
            self._give_up_slots(host)
        elif slots.share > host.in_flight:
            share = self.store.take_slots(host.name, host.in_flight, host.in_flight)
            self._slots[host.name] = Slots(min(share, host.in_flight), slots.asked_at)

    def _give_up_slots(self, host: HostQueue) -> None:
        if self._slots.pop(host.name, None):
            self.store.take_slots(host.name, 0, 0)
