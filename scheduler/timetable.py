"""The lanes, in the order in which they fall due. Those that are due together take turns."""

import heapq
import itertools
import math

from scheduler.host_queue import HostQueue

FORGET = 60.0
MANY = 20_000


class Timetable(dict[str, HostQueue]):
    def __init__(self) -> None:
        self._heap: list[tuple[float, int, HostQueue]] = []
        self._turn = itertools.count()

    def __missing__(self, name: str) -> HostQueue:
        return self.setdefault(name, HostQueue(name))

    def schedule(self, lane: HostQueue, earliest: float) -> None:
        if not lane.scheduled:
            lane.scheduled = True
            heapq.heappush(self._heap, (max(lane.due, earliest), next(self._turn), lane))

    def take_due(self, now: float) -> HostQueue | None:
        """The lane leaves the order until it is scheduled again."""
        while self._heap and self._heap[0][0] <= now:
            lane = heapq.heappop(self._heap)[2]
            lane.scheduled = False
            if lane.due <= now:
                return lane
            self.schedule(lane, now)  # it was put off while it waited
        return None

    def next_due(self) -> float:
        return self._heap[0][0] if self._heap else math.inf

    def forget_idle(self, now: float) -> None:
        """So that memory does not grow with the number of hosts."""
        patience = FORGET if len(self) < MANY else 0.0
        for lane in list(self.values()):
            is_idle = not (lane.scheduled or lane.busy or lane.jobs or lane.seats)
            if lane.breaker and (lane.breaker.held or lane.breaker.is_open):
                continue
            if is_idle and now - max(lane.claimed_at, lane.due) > patience:
                del self[lane.name]
