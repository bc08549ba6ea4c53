"""The Kafka back end, for tasks: one topic for the queue, and NAME.dead for its dead tasks."""

import contextlib
import heapq
import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec
from confluent_kafka import Consumer, KafkaException, TopicPartition

from model.errors import SkitterError
from model.job import Counts, Job, Outcome, Setback, State
from scheduler.backlog import node_name
from scheduler.kafka_client import DELIVERY_SECONDS, KafkaDownError, Sender, split_url
from scheduler.kafka_topic import Topic
from scheduler.kafka_window import Entry, Window
from scheduler.ticker import Ticker

READ_AHEAD = 2000
MAX_HELD = 200_000


class KafkaBacklog:
    """See the Backlog protocol. Kafka's consumer group does the work of the leases."""

    shared = False  # there is nowhere to keep a ticker for all consumers

    def __init__(self, url: str, name: str) -> None:
        config, _ = split_url(url, needs_topic=False)
        self.node = node_name()
        self._topic, self._dead = Topic(config, name), Topic(config, f"{name}.dead")
        self._sender, self._sending = Sender(config), threading.Lock()
        self._ticker = Ticker()
        self._on_arrival: Callable[[], None] = lambda: None
        self._reader: threading.Thread | None = None
        self._error: SkitterError | None = None
        self._is_closing = self._is_handing_over = False
        self._looked_at = 0.0
        # `_changed` guards everything below, and is notified when running tasks end.
        self._changed = threading.Condition()
        self._windows: dict[int, Window] = {}
        self._ready: deque[tuple[int, Window, Entry]] = deque()
        self._delayed: list[tuple[float, int, int, Window, Entry]] = []
        self._running: dict[int, tuple[int, Window, Entry]] = {}
        self._ids = itertools.count(1)

    def add(self, jobs: Sequence[Job]) -> int:
        self._send(self._topic, [job.payload.encode() for job in jobs])
        return len(jobs)

    def _send(self, topic: Topic, values: list[bytes]) -> None:
        with self._sending:
            for value in values:
                self._sender.send(topic.name, value)
            self._sender.flush()

    # Consuming.

    def listen(self, on_arrival: Callable[[], None]) -> None:
        self._topic.spans()  # so that a broker that is not there is an error, not a silence
        self._on_arrival = on_arrival
        # A partition is handed over only when its running tasks end, however long they take.
        patient = {
            "partition.assignment.strategy": "cooperative-sticky",
            "max.poll.interval.ms": 86_400_000,
        }
        self._consumer = Consumer(patient | self._topic.config)
        self._consumer.subscribe(
            [self._topic.name],
            on_assign=self._assigned,
            on_revoke=self._revoked,
            on_lost=self._lost,
        )
        self._reader = threading.Thread(target=self._read, name="skitter-kafka", daemon=True)
        self._reader.start()

    def _read(self) -> None:
        consumer, is_paused, rest = self._consumer, False, 0.0
        try:
            while not self._is_closing:
                # A consumer admits one thread at a time, so it waits outside, not in a poll.
                time.sleep(rest)
                with self._changed:
                    # With enough in hand it stops fetching, but goes on polling to stay a member.
                    held = sum(len(window.entries) for window in self._windows.values())
                    is_full = len(self._ready) > 10 * READ_AHEAD or held > MAX_HELD
                    if is_full or is_paused:
                        (consumer.pause if is_full else consumer.resume)(consumer.assignment())
                    is_paused = is_full
                    self._receive(messages := consumer.consume(READ_AHEAD, 0))
                rest = 0.001 if messages else min(2 * rest + 0.001, 0.05)
                if messages:
                    self._on_arrival()
        except KafkaException as error:
            self._error = SkitterError(f"Kafka, topic {self._topic.name}: {error.args[0].str()}")
        finally:
            consumer.close()

    def _receive(self, messages: list[Any]) -> None:
        with self._changed:
            for message in messages:
                if error := message.error():
                    if error.fatal() or "AUTHORIZATION" in error.name():
                        raise KafkaException(error)
                elif (
                    window := self._windows.get(message.partition())
                ) and message.offset() >= window.end:
                    job = Job(self._topic.name, (message.value() or b"").decode(errors="replace"))
                    if not (entry := window.admit(message.offset(), job)).is_finished:
                        self._ready.append((message.partition(), window, entry))

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        positions = consumer.committed(partitions, 6 * DELIVERY_SECONDS) if partitions else []
        with self._changed:
            self._windows |= {
                at.partition: Window(at.offset, at.metadata or "") for at in positions
            }

    def _revoked(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        with self._changed:
            leaving = [
                self._windows[at.partition] for at in partitions if at.partition in self._windows
            ]
            for window in leaving:
                window.is_leaving = True
            self._is_handing_over = True  # this thread is inside the consumer, so only it commits
            while not self._is_closing and any(window.running for window in leaving):
                self._changed.wait(1.0)
                self._commit(set(self._windows))
            self._commit(set(self._windows))
            self._is_handing_over = False
            self._lost(consumer, partitions)

    def _lost(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        with self._changed:
            for at in partitions:
                if window := self._windows.pop(at.partition, None):
                    window.is_leaving = True

    def _commit(self, partitions: set[int]) -> None:
        if self._is_handing_over and threading.current_thread() is not self._reader:
            return
        windows = [(n, self._windows[n]) for n in partitions if n in self._windows]
        offsets = [
            TopicPartition(self._topic.name, n, *w.position()) for n, w in windows if w.end >= 0
        ]
        if offsets:
            # It fails during a rebalance. A later commit makes up for it, or the tasks run again.
            with contextlib.suppress(KafkaException):
                self._consumer.commit(offsets=offsets, asynchronous=False)

    def lanes(self) -> list[str]:
        if self._error:
            raise self._error
        with self._changed:
            while self._delayed and self._delayed[0][0] <= time.monotonic():
                self._ready.appendleft(heapq.heappop(self._delayed)[2:])
            return [self._topic.name] if self._ready else []

    def claim(self, lane: str, count: int, max_pages: int | None = None) -> list[Job]:
        jobs: list[Job] = []
        with self._changed:
            while self._ready and len(jobs) < count:
                _, window, entry = place = self._ready.popleft()
                if not window.is_leaving:
                    entry.is_running, window.running = True, window.running + 1
                    jobs.append(replace(entry.job, id=next(self._ids)))
                    self._running[jobs[-1].id] = place
            self._commit({self._running[job.id][0] for job in jobs})
        return jobs

    def settle(self, outcomes: Sequence[Outcome], notes: Mapping[str, str]) -> list[Outcome]:
        dead = [
            Setback("failed", o.reason, o.detail, True, o.job.payload)
            for o in outcomes
            if o.state is State.FAILED
        ]
        if dead:  # first, so that none is committed before the dead topic has it
            self._send(self._dead, [msgspec.json.encode(each) for each in dead])
        with self._changed:
            touched = set()
            for outcome in outcomes:
                partition, window, entry = self._running.pop(outcome.job.id)
                entry.is_running, window.running = False, window.running - 1
                entry.is_finished = outcome.state not in (State.RETRY, State.RETURNED)
                if not entry.is_finished:
                    entry.job.attempts += outcome.state is State.RETRY
                    due = time.monotonic() + outcome.delay
                    heapq.heappush(self._delayed, (due, outcome.job.id, partition, window, entry))
                touched.add(partition)
            self._commit(touched)
            self._changed.notify_all()
        return list(outcomes)

    def tick(self, lane: str, spacing: float, pause: float = 0.0) -> tuple[bool, float]:
        return self._ticker.tick(time.monotonic(), spacing, pause)

    def seats(self, lane: str, holding: int, limit: int) -> int:
        return limit

    def beat(self, status: str) -> bool:
        return False

    def release(self, crashed: str | None = None) -> None:
        """The group moves a dead member's partitions by itself."""

    def drained(self) -> bool:
        if self._ready or self._delayed or time.monotonic() - self._looked_at < 0.2:
            return False
        with self._changed:
            self._commit(set(self._windows))
        try:
            return all(offset >= end for _, offset, end, _ in self._topic.spans())
        except KafkaDownError:
            return False
        finally:
            self._looked_at = time.monotonic()

    # Upkeep, which needs no place in the group.

    def counts(self) -> Counts:
        spans = self._topic.spans()
        marks = "".join(metadata for *_, metadata in spans)
        dead = self._dead.spans()
        ended = sum(offset for _, offset, _, _ in spans) + marks.count(".")
        revived, ever_dead = sum(span[1] for span in dead), sum(span[2] for span in dead)
        return Counts(
            discovered=sum(end for _, _, end, _ in spans) - revived,
            running=sum(map(str.isupper, marks)),
            done=ended - ever_dead,
            failed=ever_dead - revived,
        )

    def setbacks(self) -> Iterator[Setback]:
        for value in self._dead.unread(self._dead.spans()):
            yield msgspec.json.decode(value, type=Setback)

    def revive(self) -> int:
        spans, count = self._dead.spans(), 0
        values = self._dead.unread(spans)
        while batch := list(itertools.islice(values, READ_AHEAD)):
            self._send(
                self._topic, [msgspec.json.decode(v, type=Setback).payload.encode() for v in batch]
            )
            count += len(batch)
        self._dead.skip(spans)
        return count

    def note(self, name: str) -> str | None:
        return None

    def set_note(self, name: str, value: str, *, only_if: str | None = None) -> bool:
        return False

    def drop(self) -> None:
        for topic in (self._topic, self._dead):
            topic.skip(topic.spans())

    def close(self) -> None:
        with self._changed:
            self._is_closing = True
            for _, _, entry in self._running.values():
                entry.is_running = False  # claimed but not started, and that is no crash
            self._changed.notify_all()
        if self._reader:
            self._reader.join()
        self._topic.close()
        self._dead.close()
        self._sender.close()
