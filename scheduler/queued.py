"""The queued scheduler: a request queue, a queue of worker channels, and a loop that pairs them.

Go's version selects on three channels. Python has no select, so every message comes through
one mailbox. Only the scheduler's thread touches its state, so it needs no lock.
"""

import time
from dataclasses import dataclass
from queue import Empty, Queue, SimpleQueue
from typing import Protocol

from model.job import Job, Outcome
from scheduler.backlog import POLL
from scheduler.frontier import Frontier

BATCH = 512  # outcomes in one transaction, at most...
BATCH_SECONDS = 0.05  # ...and how long the first of them may wait for it
IDLE_SECONDS = 5.0


class Channel(Protocol):
    """The sending end of a worker's channel. None tells the worker to leave."""

    def put(self, job: Job | None, /) -> None: ...


class Crew(Protocol):
    """The workers, as the scheduler sees them."""

    size: int

    def hire(self) -> Channel:
        """Start one more worker."""

    def review(self, finished: int, now: float) -> None:
        """Called ten times a second, with the number of turns finished so far."""

    def give_up(self, job: Job, seconds: float) -> Outcome | None:
        """If the job has run for too long, abandon its worker and return the failure."""


@dataclass(slots=True)
class Ready:
    channel: Channel
    outcome: Outcome


class QueuedScheduler:
    def __init__(self, requests: Frontier) -> None:
        self.requests = requests
        self.idle: Queue[Channel] = Queue()
        # To the engine; None ends it. It is bounded, so a slow store slows the crawl.
        self.out: Queue[list[Outcome] | BaseException | None] = Queue(maxsize=2)
        # A SimpleQueue, because `stop` is called from signal handlers.
        self._mailbox: SimpleQueue[Ready | int | BaseException] = SimpleQueue()
        self._running: dict[int, tuple[Job, float]] = {}
        self._hired = self._spare = self._unstored = self._finished = 0
        self._stop_at: float | None = None
        self._sent_at = self._checked_at = self._trimmed_at = time.monotonic()

    # Any thread may call these.

    def worker_channel(self) -> Queue[Job | None]:
        return Queue()

    def worker_ready(self, channel: Channel, outcome: Outcome) -> None:
        self._mailbox.put(Ready(channel, outcome))

    def submit(self, stored: int = 0) -> None:
        """There may be new jobs in the backlog, because this many outcomes were stored."""
        self._mailbox.put(stored)

    def fail(self, error: BaseException) -> None:
        self._mailbox.put(error)

    def stop(self, grace: float) -> None:
        """Start nothing more, and wait this long for the jobs that are running."""
        self._stop_at = time.monotonic() + grace
        self._mailbox.put(0)

    # The rest runs on the scheduler's thread.

    def run(self, crew: Crew, until_empty: bool) -> None:
        try:
            while True:
                now = time.monotonic()
                if self._stop_at is None:
                    self._dispatch(crew, now)
                    if until_empty and self.requests.exhausted():
                        break
                elif not self._running or now > self._stop_at:
                    break
                if now - self._checked_at > POLL:
                    self._check_workers(crew, now)
                if self.requests.outbox and self._batch_is_due(now):
                    self._send_batch(now)
                self._receive(self._patience(crew, now))
            self._send_batch(now)
            self.out.put(None)
        except BaseException as error:
            self.out.put(error)

    def _dispatch(self, crew: Crew, now: float) -> None:
        """Pair the first request that is due with the first idle worker."""
        while len(self._running) < crew.size and (job := self.requests.pop(now)):
            if len(self._running) < self._hired:
                channel = self.idle.get()
            else:
                channel = crew.hire()
                self._hired += 1
            self._running[id(job)] = job, now
            channel.put(job)
        self._spare = min(self._spare, self._hired - len(self._running))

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
                if self._running.pop(id(message.outcome.job), None):  # else it was given up
                    self._finished += 1
                    self.idle.put(message.channel)
                    self.requests.finish(message.outcome, now)
            elif isinstance(message, int):
                self._unstored -= message
                self.requests.stored(message, now)
            else:
                raise message

    def _patience(self, crew: Crew, now: float) -> float:
        wait = BATCH_SECONDS if self.requests.outbox else POLL
        can_start = self._stop_at is None and len(self._running) < crew.size
        return min(wait, self.requests.wait(now)) if can_start else wait

    def _batch_is_due(self, now: float) -> bool:
        # Batches make storing cheap, but not at the price of workers that wait for new links.
        starved = not self._unstored and (self.requests.ran_dry or not self._running)
        return starved or len(self.requests.outbox) >= BATCH or now - self._sent_at > BATCH_SECONDS

    def _send_batch(self, now: float) -> None:
        batch, self.requests.outbox = self.requests.outbox, []
        self._unstored += len(batch)
        self._sent_at = now
        self.out.put(batch)

    def _check_workers(self, crew: Crew, now: float) -> None:
        """Give up on workers that hang, and dismiss those that were not needed for a while."""
        self._checked_at = now
        crew.review(self._finished, now)
        self.requests.tend(now, is_full=len(self._running) == crew.size)
        for job, started in list(self._running.values()):
            if outcome := crew.give_up(job, now - started):
                del self._running[id(job)]
                self._hired -= 1
                self.requests.finish(outcome, now)
        if now - self._trimmed_at > IDLE_SECONDS:
            for _ in range(min(self._spare, self.idle.qsize())):
                self.idle.get().put(None)
                self._hired -= 1
            self._spare, self._trimmed_at = self._hired, now
