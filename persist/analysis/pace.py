"""The last few minutes of a run's counts, kept with the run for the dashboard's chart."""

import itertools
import time
from contextlib import AbstractContextManager
from typing import NamedTuple

import msgspec

from scheduler.job_queue import SchedulerStore
from support.periodic import every

METADATA_NAME = "pace"
MAX_SAMPLES = 300
MAX_WINDOW = 120.0  # seconds


class _Sample(NamedTuple):
    """The counts at one moment. It is stored as a JSON array, so the order must not change."""

    at: float
    ended: int
    items: int
    left: int


class Pace(NamedTuple):
    """How fast the work went between two samples. Each rate is in so many a second."""

    at: float
    jobs: float
    items: float
    draining: float  # how fast the job queue shrinks
    seconds: float = 1.0  # since the sample before


def pacing(job_queue: SchedulerStore) -> AbstractContextManager[None]:
    """Sample the counts once a second, for as long as the block runs."""
    _add_sample(job_queue)
    return every(1.0, lambda: _add_sample(job_queue), "pace")


def read_pace(job_queue: SchedulerStore) -> list[Pace]:
    """Return the rates between each sample and the next, oldest first."""
    paces = []
    for old, new in itertools.pairwise(_samples(job_queue)):
        if (seconds := new.at - old.at) > 0:
            jobs = max(new.ended - old.ended, 0) / seconds
            items = (new.items - old.items) / seconds
            paces.append(Pace(new.at, jobs, items, (old.left - new.left) / seconds, seconds))
    return paces


def recent_pace(paces: list[Pace]) -> Pace:
    """Return the mean over the last five seconds, or over as many more as ten jobs took."""
    seconds = jobs = items = draining = 0.0
    for each in reversed(paces):
        if (seconds >= 5 and jobs >= 10) or (seconds and seconds + each.seconds > MAX_WINDOW):
            break
        seconds += each.seconds
        jobs += each.jobs * each.seconds
        items += each.items * each.seconds
        draining += each.draining * each.seconds
    is_stalled = not jobs or time.time() - paces[-1].at > max(5.0, 3 * seconds / jobs)
    if is_stalled:
        return Pace(time.time(), 0.0, 0.0, 0.0)
    return Pace(paces[-1].at, jobs / seconds, items / seconds, draining / seconds, seconds)


def _samples(job_queue: SchedulerStore) -> list[_Sample]:
    return msgspec.json.decode(job_queue.get_metadata(METADATA_NAME) or "[]", type=list[_Sample])


def _add_sample(job_queue: SchedulerStore) -> None:
    samples = _samples(job_queue)
    counts = job_queue.counts()
    now = round(time.time(), 2)
    if samples and abs(now - samples[-1].at) < 0.7:
        return  # another node has added this second's sample
    new = _Sample(now, counts.done + counts.failed, counts.items, counts.waiting + counts.running)
    if len(samples) < 5 or samples[-5].ended != new.ended:  # an idle queue writes nothing
        kept = [*samples, new][-MAX_SAMPLES:]
        job_queue.set_metadata(METADATA_NAME, msgspec.json.encode(kept).decode())
