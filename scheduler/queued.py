"""The queued scheduler: a request queue, a queue of worker channels, and a loop that pairs them.

Go's version selects on three channels. Python has no select, so every message comes through
one mailbox. Only the scheduler's thread changes its counts and its requests, so it needs no lock.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from queue import Empty, Queue, SimpleQueue

from model.job import Channel, Job, Outcome
from scheduler.frontier import Frontier
from scheduler.job_queue import POLL

BATCH = 512  # outcomes in one transaction, at most...
BATCH_SECONDS = 0.05  # ...and how long the first of them may wait for it
MAX_WAITING = 2  # batches. A slow store must slow the crawl, not fill the memory.


@dataclass(slots=True)
class Ready:
    channel: Channel | None  # None if the worker was given up
    outcome: Outcome


@dataclass(slots=True)
class Stored:
    count: int  # of outcomes. With none, it only wakes the scheduler.


class QueuedScheduler:
    def __init__(self, requests: Frontier, worker_count: int) -> None:
        self.requests = requests
        self.idle: Queue[Channel] = Queue()
        self.out: Queue[list[Outcome] | BaseException | None] = Queue()  # to the engine; None ends
        self.finished = 0
        # A SimpleQueue, because `stop` is called from signal handlers.
        self._mailbox: SimpleQueue[Ready | Stored] = SimpleQueue()
        self._worker_count = worker_count
        self._running = self._unstored = 0
        self._stop_at: float | None = None
        self._sent_at = time.monotonic()

    # Any thread may call these.

    def worker_channel(self) -> Queue[Job | None]:
        return Queue()

    def worker_ready(self, channel: Channel | None, outcome: Outcome) -> None:
        self._mailbox.put(Ready(channel, outcome))

    def submit(self, stored: int = 0) -> None:
        """There may be new jobs in the backlog, because this many outcomes were stored."""
        self._mailbox.put(Stored(stored))

    def stop(self, grace: float) -> None:
        """Start nothing more, and wait this long for the jobs that are running."""
        self._stop_at = time.monotonic() + grace
        self.requests.stopping = True
        self.submit()

    # The rest runs on the scheduler's thread.

    def run(self, hire: Callable[[], Channel], until_empty: bool) -> None:
        requests = self.requests
        try:
            while True:
                now = time.monotonic()
                # Pair the first request that is due with the first idle worker, or a new one.
                while self._may_start() and (job := requests.pop(now)):
                    try:
                        self.idle.get_nowait().put(job)
                    except Empty:
                        hire().put(job)
                    self._running += 1
                requests.tend(now, is_full=self._running == self._worker_count)
                if self._is_over(until_empty, now):
                    break
                if requests.outbox and self._batch_is_due(now):
                    self._send_batch(now)
                wait = BATCH_SECONDS if requests.outbox else POLL
                self._receive(min(wait, requests.wait(now)) if self._may_start() else wait)
            self._send_batch(now)
            self.out.put(None)
        except BaseException as error:
            self.out.put(error)

    def _may_start(self) -> bool:
        has_room = self._running < self._worker_count and self.out.qsize() < MAX_WAITING
        return has_room and self._stop_at is None

    def _is_over(self, until_empty: bool, now: float) -> bool:
        if self._stop_at is None:
            return until_empty and self.requests.exhausted(now)
        return not self._running or now > self._stop_at

    def _receive(self, timeout: float) -> None:
        """Wait for one message, then take whatever else has arrived."""
        try:
            messages = [self._mailbox.get(timeout=timeout)]
        except Empty:
            return
        messages += [self._mailbox.get() for _ in range(self._mailbox.qsize())]
        now = time.monotonic()
        for message in messages:
            if isinstance(message, Ready):
                self._running -= 1
                self.finished += 1
                if message.channel:
                    self.idle.put(message.channel)
                self.requests.finish(message.outcome, now)
            else:
                self._unstored -= message.count
                self.requests.stored(message.count, now)

    def _batch_is_due(self, now: float) -> bool:
        # Batches make storing cheap, but not at the price of workers that wait for new links.
        starved = not self._unstored and (self.requests.ran_dry or not self._running)
        return starved or len(self.requests.outbox) >= BATCH or now - self._sent_at > BATCH_SECONDS

    def _send_batch(self, now: float) -> None:
        batch, self.requests.outbox = self.requests.outbox, []
        self._unstored += len(batch)
        self._sent_at = now
        self.out.put(batch)
