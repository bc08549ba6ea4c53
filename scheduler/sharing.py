"""What a node must do when it shares its lanes with others. A node on its own needs none of it."""

from collections.abc import Iterable

from model.job import Outcome, State
from scheduler.backlog import POLL, Backlog
from scheduler.lane import Lane

HOARDING = 1.0  # seconds for which a claimed job may wait for a worker


def renew_seats(backlog: Backlog, lane: Lane, limit: int, now: float) -> None:
    """A seat is the right to one request in flight. The nodes' seats add up to the limit."""
    if lane.dry and not lane.jobs and not lane.busy and now - lane.claimed_at >= POLL:
        _leave(backlog, lane)
    elif now - lane.seats_at >= POLL:
        lane.seats = backlog.seats(lane.name, max(lane.busy, lane.seats), limit)
        lane.seats_at = now


def give_back(backlog: Backlog, lanes: Iterable[Lane], now: float) -> list[Outcome]:
    """Every worker is busy: let other nodes have the seats and jobs that are only being held."""
    returned = []
    for lane in lanes:
        if now - max(lane.seats_at, lane.claimed_at) < HOARDING:
            continue
        while lane.jobs and not (lane.jobs[-1].home or lane.jobs[-1].crashes):
            returned.append(Outcome(lane.jobs.pop(), State.RETURNED))
        if lane.seats_at and not lane.busy:
            _leave(backlog, lane)
        elif lane.seats > lane.busy:
            lane.seats = min(backlog.seats(lane.name, lane.busy, lane.busy), lane.busy)
    return returned


def _leave(backlog: Backlog, lane: Lane) -> None:
    if lane.seats_at:
        lane.seats, lane.seats_at = backlog.seats(lane.name, 0, 0), 0.0
