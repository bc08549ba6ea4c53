"""Tells the backlog once a second that this node is alive, and what its lanes are doing.

It has a thread of its own, so a slow page or a slow callback never looks like a dead node.
"""

import contextlib
import heapq
import time
from collections.abc import Callable

import msgspec

from model.errors import SkitterError
from scheduler.frontier import Frontier
from support.periodic import every

LANES_SHOWN = 50


def heartbeat(
    requests: Frontier, on_failure: Callable[[SkitterError], object]
) -> contextlib.AbstractContextManager[None]:
    """`on_failure` must stop the engine, because a silent node loses its jobs to the others."""
    started_before: dict[str, int] = {}
    last = time.monotonic()

    def beat() -> None:
        nonlocal started_before, last
        now = time.monotonic()
        lanes = list(requests.lanes.values())
        shown = heapq.nlargest(LANES_SHOWN, lanes, key=lambda lane: (not lane.dry, lane.started))
        status = [
            {
                "name": lane.name,
                "busy": lane.busy,
                "rate": max(lane.started - started_before.get(lane.name, 0), 0) / (now - last),
                "why": lane.why_waiting(requests.rules, now),
            }
            for lane in shown
        ]
        started_before, last = {lane.name: lane.started for lane in lanes}, now
        requests.paused = requests.job_queue.heartbeat(
            msgspec.json.encode({"at": time.time(), "lanes": status}).decode()
        )

    beat()
    return every(1.0, beat, "heartbeat", on_failure=on_failure)
