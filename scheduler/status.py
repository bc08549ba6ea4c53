"""What a node's busiest hosts are doing, for the progress line and the dashboard."""

import heapq
from collections.abc import Collection
from dataclasses import dataclass

from scheduler.host_queue import HostQueue
from scheduler.outages import Outages

HOSTS_SHOWN = 50


@dataclass(frozen=True)
class HostStatus:
    """One host at one moment."""

    name: str
    busy: int  # requests in flight
    rate: float  # requests a second
    why: str  # what keeps it from going faster


class StatusSampler:
    """Remembers each host's count from one sample to the next, which gives its rate."""

    def __init__(self) -> None:
        self._started: dict[str, int] = {}
        self._sampled_at = -1.0

    def sample(
        self, hosts: Collection[HostQueue], outages: Outages, now: float
    ) -> list[HostStatus]:
        """Describe the hosts that have jobs waiting, and then those that have had the most."""
        status = []
        for host in heapq.nlargest(HOSTS_SHOWN, hosts, key=lambda h: (h.has_more, h.started)):
            started = max(host.started - self._started.get(host.name, 0), 0)
            why = host.why_waiting(now)
            if host.name in outages.paused:
                why = f"paused after {outages.breakers[host.name].reason[:80]}"
            rate = started / (now - self._sampled_at)
            status.append(HostStatus(host.name, host.in_flight, rate, why))
        self._started = {host.name: host.started for host in hosts}
        self._sampled_at = now
        return status
