"""The last few minutes of a run's counts, kept with the run for the dashboard's chart."""

import itertools
import time
from contextlib import AbstractContextManager
from typing import NamedTuple

import msgspec

from scheduler.job_queue import SchedulerStore
from support.periodic import every

NOTE = "pace"
MAX_SAMPLES = 300


def pacing(job_queue: SchedulerStore) -> AbstractContextManager[None]:
    record_pace(job_queue)
    return every(1.0, lambda: record_pace(job_queue), "pace")


def record_pace(job_queue: SchedulerStore) -> None:
    """Every node calls this once a second, and the first to come adds the sample."""
    samples = msgspec.json.decode(job_queue.get_metadata(NOTE) or "[]")
    counts, now = job_queue.counts(), round(time.time(), 2)
    if samples and abs(now - samples[-1][0]) < 0.7:
        return
    sample = [now, counts.done + counts.failed, counts.items, counts.waiting + counts.running]
    if len(samples) < 5 or samples[-5][1] != sample[1]:  # an idle queue writes nothing
        job_queue.set_metadata(
            NOTE, msgspec.json.encode([*samples[1 - MAX_SAMPLES :], sample]).decode()
        )


class Pace(NamedTuple):
    at: float
    jobs: float  # each is a rate, in so many a second
    items: float
    draining: float  # how fast the backlog shrinks


def read_pace(job_queue: SchedulerStore) -> list[Pace]:
    pairs = itertools.pairwise(msgspec.json.decode(job_queue.get_metadata(NOTE) or "[]"))
    return [
        Pace(b[0], max(b[1] - a[1], 0) / seconds, (b[2] - a[2]) / seconds, (a[3] - b[3]) / seconds)
        for a, b in pairs
        if (seconds := b[0] - a[0]) > 0
    ]
