"""The consuming half of the Kafka back end: it takes partitions, reads them and hands them on."""

import contextlib
import heapq
import itertools
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from confluent_kafka import Consumer, TopicPartition
from msgspec.structs import replace

from model.job import Job, Outcome, State
from persist.stores.kafka.client import KafkaDownError
from persist.stores.kafka.group import Group
from persist.stores.kafka.topic import Position, Topic, report_error
from persist.stores.kafka.window import Entry, Window
from persist.stores.store import REQUEUED
from scheduler.job_queue import POLL

READ_AHEAD = 10_000
READ_AHEAD_BYTES = 64 * 1024 * 1024
MAX_DELAYED = 200_000
log = logging.getLogger("skitter")


class Reader:
    """Reads ahead on a thread of its own, and hands the messages to the engine as jobs."""

    def __init__(self, topic: Topic, node: str, on_arrival: Callable[[], None]) -> None:
        topic.positions()  # so that a broker that is not there is an error, not a silence
        self._topic = topic
        self._on_arrival = on_arrival
        with topic.explaining_errors():
            self._group = Group(topic, node)
            self._fetcher = Consumer(topic.config)
        self._fetching: dict[int, Window] = {}
        self._read_ahead = READ_AHEAD
        self.is_retired = False  # it wants no more tasks
        self._is_down = False
        self._errors: set[int] = set()
        self._error: Exception | None = None
        self._closing = threading.Event()
        # The lock guards everything below, and keeps the commits in order.
        self._lock = threading.Lock()
        self._windows: dict[int, Window] = {}  # the partitions whose leases this node holds
        self._renewed_at = 0.0
        self._ready: deque[Entry] = deque()
        self._delayed: list[tuple[float, int, Entry]] = []
        self._running: dict[int, Entry] = {}
        self._ids = itertools.count(1)
        self._thread = threading.Thread(target=self._run, name="skitter-kafka", daemon=True)
        self._thread.start()

    # The engine's threads call these.

    def retire(self) -> None:
        """Leave the group, so that other nodes get the partitions once the running tasks end."""
        self.is_retired = True

    def is_idle(self) -> bool:
        """Say whether every message that was read has been claimed."""
        return not (self._ready or self._delayed)

    def has_due(self) -> bool:
        """Say whether a job is ready. This also raises the error that ended the reader's thread."""
        if self._error:
            raise self._error
        with self._lock:
            while self._delayed and self._delayed[0][0] <= time.monotonic():
                self._ready.appendleft(heapq.heappop(self._delayed)[2])
            return bool(self._ready)

    def claim(self, count: int) -> list[Job]:
        """Return up to `count` jobs, and record on the broker that they are running."""
        jobs: list[Job] = []
        with self._lock:
            while self._ready and len(jobs) < count and self._has_leases():
                if (entry := self._ready.popleft()).window.is_leaving:
                    entry.window.held_back.append(entry)
                else:
                    entry.window.start(entry)
                    jobs.append(replace(entry.job, id=next(self._ids)))
                    self._running[jobs[-1].id] = entry
            self._save(self._running[job.id] for job in jobs)
        return jobs

    def commit(self, outcomes: Sequence[Outcome]) -> None:
        """Record the jobs that ended on the broker, and keep the others for a retry."""
        with self._lock:
            entries = [self._running.pop(outcome.job.id) for outcome in outcomes]
            for entry, outcome in zip(entries, outcomes, strict=True):
                comes_back = outcome.state in REQUEUED
                entry.window.stop(entry, is_finished=not comes_back)
                if outcome.state is State.RETRY:
                    entry.count_attempt()
                if comes_back:
                    due = time.monotonic() + outcome.delay
                    heapq.heappush(self._delayed, (due, outcome.job.id, entry))
            self._save(entries)

    def close(self) -> None:
        with self._lock:
            while self._running:  # claimed but not started, and that is no crash
                entry = self._running.popitem()[1]
                entry.window.stop(entry, is_finished=False)
        self._closing.set()
        self._thread.join()

    def _has_leases(self) -> bool:
        """After a long silence another node may hold them, until `_renew` shows otherwise."""
        return time.monotonic() - self._renewed_at < self._topic.lease_seconds

    def _save(self, entries: Iterable[Entry]) -> None:
        windows = {entry.window for entry in entries}.intersection(self._windows.values())
        if self._has_leases() and not self._is_down:
            with contextlib.suppress(KafkaDownError):  # the next renewal makes up for it
                self._topic.commit(self._position(w, self._group.lease()) for w in windows)

    @staticmethod
    def _position(window: Window, lease: str) -> Position:
        return Position(window.partition, *window.position(), lease)

    # The rest runs on the reader's own thread.

    def _run(self) -> None:
        group = self._group
        due = 0.0
        try:
            with self._topic.explaining_errors(), contextlib.closing(group):
                while not self._closing.is_set():
                    if self.is_retired:
                        group.leave()
                    if group.poll() or time.monotonic() > due:
                        self._rebalance()
                        due = time.monotonic() + self._topic.lease_seconds / 10
                    self._read()
                group.assigned.clear()
                if not self._is_down:
                    self._rebalance()
        except Exception as error:
            self._error = error
        finally:
            self._fetcher.close()

    def _rebalance(self) -> None:
        """Renew the leases, and then fetch from just the partitions that this node keeps."""
        try:
            self._renew()
            self._is_down = False
        except KafkaDownError as error:
            if not self._is_down:
                log.warning("%s. Waiting for it.", error)
            self._is_down = True
            self._group.restart_timers()
            return
        for number, window in list(self._fetching.items()):
            if window.is_leaving:
                self._fetcher.incremental_unassign([TopicPartition(self._topic.name, number)])
                del self._fetching[number]
        for number, window in self._windows.items():
            if number not in self._fetching and not window.is_leaving:
                start = TopicPartition(self._topic.name, number, window.end)
                self._fetcher.incremental_assign([start])
                self._fetching[number] = window

    def _renew(self) -> None:
        """Take the leases that are due to this node, renew those it needs, and give up the rest."""
        group, windows = self._group, self._windows
        if windows and not self._has_leases():
            # A late commit may have covered a new holder's lease. Let that one write it again.
            time.sleep(self._topic.lease_seconds / 3)
        now = time.monotonic()
        positions = self._topic.positions()
        with self._lock:
            for at in positions:
                self._review_lease(at, now)
            left = [w for w in windows.values() if w.is_leaving and not w.running]
            self._topic.commit(
                self._position(w, "" if w in left else group.lease()) for w in windows.values()
            )
            for window in left:
                del windows[window.partition]
            self._renewed_at = now

    def _review_lease(self, at: Position, now: float) -> None:
        is_free = self._group.is_free(at, now)
        is_assigned = at.partition in self._group.assigned
        if (window := self._windows.get(at.partition)) is None:
            if is_free and is_assigned:
                self._windows[at.partition] = Window(at.partition, at.offset, at.marks)
        elif not (self._has_leases() or self._group.holds(at)):
            self._windows.pop(at.partition).leave()  # the others took this node for dead
        elif is_assigned:
            self._ready.extendleft(reversed(window.stay()))
        else:
            window.leave()

    def _read(self) -> None:
        if (
            not self._fetching
            or len(self._ready) > self._read_ahead
            or len(self._delayed) > MAX_DELAYED
        ):
            self._closing.wait(POLL / 5 if self._ready else POLL)
        elif first := self._fetcher.consume(1, POLL):
            self._admit(first + self._fetcher.consume(READ_AHEAD // 5, 0))
            self._on_arrival()

    def _admit(self, messages: list[Any]) -> None:
        size = 1
        with self._lock:
            for message in messages:
                if error := message.error():
                    report_error(error, self._errors)
                elif window := self._fetching.get(message.partition()):
                    if message.offset() < window.end:
                        window = self._start_again(window, message.offset())
                    job = Job(self._topic.name, (message.value() or b"").decode(errors="replace"))
                    size += len(job.payload)
                    if entry := window.admit(message.offset(), job):
                        self._ready.append(entry)
        self._read_ahead = min(READ_AHEAD, READ_AHEAD_BYTES * len(messages) // size)

    def _start_again(self, old: Window, offset: int) -> Window:
        """The topic was made anew, or the broker lost its log, so the offsets mean nothing now."""
        log.warning("Kafka's topic %s has gone back to offset %d.", self._topic.name, offset)
        new = self._fetching[old.partition] = Window(old.partition, offset, "")
        if old.is_leaving:
            new.leave()
        old.leave()
        if self._windows.get(old.partition) is old:
            self._windows[old.partition] = new
        return new
