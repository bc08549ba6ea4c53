"""The dispatcher: it submits the requests that are due, and gathers the outcomes into batches.

It has a thread of its own, so that the workers stay busy while the engine commits. That thread
owns the frontier, and other threads reach it only through the dispatcher's mailbox.
"""

import math
import time
from collections.abc import Callable
from queue import Empty, Queue, SimpleQueue

from msgspec import Struct

from engine.protocols import Scheduler
from model.job import Outcome
from scheduler.frontier import Frontier
from scheduler.job_queue import POLL

BATCH = 512  # a batch is sent when it has this many outcomes
BATCH_SECONDS = 0.05  # a smaller one is sent after this long
MAX_WAITING = 2  # batches. A slow store must slow the crawl, and not fill the memory.
IDLE_SECONDS = 5.0  # a worker that has not been needed for this long is told to leave


class Committed(Struct):
    """This many outcomes are in the store. With none, it only says that jobs have arrived."""

    count: int


class WorkerLost(Struct):
    """The watchdog has given up on a worker, and this is the outcome of its job."""

    outcome: Outcome


class UserPause(Struct):
    """The user has paused the work, or let it go on."""

    is_paused: bool


class Shutdown(Struct):
    """No more jobs may start, and those that are running have this many seconds to end."""

    grace: float


Message = Outcome | Committed | WorkerLost | UserPause | Shutdown


class Dispatcher:
    """Moves jobs from the frontier to the scheduler, and their outcomes on to the engine."""

    def __init__(self, frontier: Frontier, scheduler: Scheduler, max_workers: int) -> None:
        # The engine reads this. None ends the work, and so does an error from any thread.
        self.batches: Queue[list[Outcome] | BaseException | None] = Queue()
        self.finished = 0  # jobs that have come back from workers
        self._frontier = frontier
        self._scheduler = scheduler
        self._max_workers = max_workers
        self._mailbox: SimpleQueue[Message] = SimpleQueue()  # a signal handler may write to this
        self._workers = 0
        self._in_flight = 0
        self._most_in_flight = 0  # since `_counted_at`
        self._uncommitted = 0  # outcomes that the engine has been sent
        self._is_paused = False
        self._stop_at: float | None = None
        self._sent_at = self._counted_at = -math.inf

    # Any thread may call these.

    def send(self, outcome: Outcome) -> None:
        """Report what came of a job."""
        self._mailbox.put(outcome)

    def worker_lost(self, outcome: Outcome) -> None:
        """Report a job whose worker will not come back."""
        self._mailbox.put(WorkerLost(outcome))

    def committed(self, count: int) -> None:
        """Report that a batch is in the store."""
        self._mailbox.put(Committed(count))

    def wake(self) -> None:
        """Report that someone else has added jobs to the store, so that it is polled at once."""
        self._mailbox.put(Committed(0))

    def set_paused(self, is_paused: bool) -> None:
        """Start no job until this is called again with False."""
        self._mailbox.put(UserPause(is_paused))

    def stop(self, grace: float) -> None:
        """Start no more jobs, and wait this long for those that are running."""
        self._mailbox.put(Shutdown(grace))

    # The rest runs on the dispatcher's thread.

    def run(self, start_worker: Callable[[], None], until_empty: bool) -> None:
        """Take steps until the work is over, and sleep between them until a message comes."""
        timeout: float | None = 0.0
        while timeout is not None:
            messages = self.receive(timeout)
            timeout = self.step(messages, time.monotonic(), start_worker, until_empty)

    def receive(self, timeout: float) -> list[Message]:
        """Wait for one message, and return it with all the others that have arrived."""
        try:
            first = self._mailbox.get(timeout=timeout)
        except Empty:
            return []
        return [first] + [self._mailbox.get() for _ in range(self._mailbox.qsize())]

    def step(
        self,
        messages: list[Message],
        now: float,
        start_worker: Callable[[], None],
        until_empty: bool,
    ) -> float | None:
        """Do all that can be done now. Return how long to sleep, or None if the work is over."""
        frontier = self._frontier
        for message in messages:
            self._read(message, now)
        may_submit = self._may_submit()
        # A request leaves the frontier only when a worker is free for it. If requests waited in
        # the scheduler, they might start in a burst, and so break the rate limit.
        while may_submit and self._in_flight < self._max_workers and (request := frontier.pop(now)):
            self._scheduler.submit(request)
            self._in_flight += 1
            if self._in_flight > self._workers:
                self._workers += 1
                start_worker()
        self._dismiss_idle_workers(now)
        is_full = self._in_flight == self._max_workers
        frontier.maintain(now, is_full=is_full, is_stopping=self._stop_at is not None)
        if self._is_over(now, until_empty):
            self._send_batch(now)
            self.batches.put(None)
            return None
        if frontier.outcomes and self._is_batch_due(now):
            self._send_batch(now)
        timeout = BATCH_SECONDS if frontier.outcomes else POLL
        if may_submit and not is_full:
            return min(timeout, frontier.seconds_until_due(now))
        return timeout

    def _read(self, message: Message, now: float) -> None:
        if isinstance(message, Outcome):
            self._in_flight -= 1
            self.finished += 1
            self._frontier.finish(message, now)
        elif isinstance(message, Committed):
            self._uncommitted -= message.count
            self._frontier.committed(message.count, now)
        elif isinstance(message, WorkerLost):
            self._workers -= 1
            self._read(message.outcome, now)
        elif isinstance(message, UserPause):
            self._is_paused = message.is_paused
        else:
            self._stop_at = min(now + message.grace, self._stop_at or math.inf)

    def _may_submit(self) -> bool:
        if self._is_paused or self._stop_at is not None:
            return False
        return self.batches.qsize() < MAX_WAITING  # this is the back-pressure

    def _is_over(self, now: float, until_empty: bool) -> bool:
        if self._stop_at is not None:
            return not self._in_flight or now >= self._stop_at
        return until_empty and self._frontier.is_exhausted(now)

    def _is_batch_due(self, now: float) -> bool:
        """Large batches make commits cheap, but the workers must not wait for their links."""
        needs_links = self._frontier.is_starved or not self._in_flight
        if needs_links and not self._uncommitted:
            return True
        return len(self._frontier.outcomes) >= BATCH or now - self._sent_at > BATCH_SECONDS

    def _send_batch(self, now: float) -> None:
        batch = self._frontier.take_outcomes()
        self._uncommitted += len(batch)
        self._sent_at = now
        self.batches.put(batch)

    def _dismiss_idle_workers(self, now: float) -> None:
        self._most_in_flight = max(self._most_in_flight, self._in_flight)
        if now - self._counted_at > IDLE_SECONDS:
            while self._workers > self._most_in_flight:
                self._workers -= 1
                self._scheduler.submit(None)
            self._most_in_flight = self._in_flight
            self._counted_at = now
