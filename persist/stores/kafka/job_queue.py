"""The Kafka back end, for tasks: one topic for the queue, and NAME.dead for its dead tasks."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from model.errors import SkitterError
from model.job import Counts, FailureRecord, Job, Outcome, State
from persist.stores.kafka.client import KafkaDownError, Sender, split_url
from persist.stores.kafka.dead import DeadTopic
from persist.stores.kafka.reader import Reader
from persist.stores.kafka.topic import Topic
from persist.stores.kafka.window import FINISHED, read_marks
from scheduler.job_queue import node_name
from scheduler.ticker import Ticker

BATCH = 2000


class KafkaQueue:
    """A TaskStore on Kafka. It consumes from the moment that `listen` is called."""

    shared = False  # there is nowhere to keep a ticker for all consumers

    def __init__(self, url: str, name: str) -> None:
        config, _ = split_url(url, needs_topic=False)
        self.node = node_name()
        self._topic = Topic(config, name)
        self._dead = DeadTopic(config, name)
        self._sender = Sender(config)
        self._send_lock = threading.Lock()
        self._ticker = Ticker()
        self._reader: Reader | None = None
        self._looked_at = 0.0

    def add(self, jobs: Sequence[Job]) -> int:
        with self._send_lock:
            for job in jobs:
                self._sender.send(self._topic.name, job.payload.encode())
            self._sender.flush()
        return len(jobs)

    def listen(self, on_arrival: Callable[[], None]) -> None:
        self._reader = Reader(self._topic, self.node, on_arrival)

    def due_hosts(self) -> list[str]:
        return [self._topic.name] if self._reader and self._reader.has_due() else []

    def claim(self, host: str, count: int, max_pages: int | None = None) -> list[Job]:
        return self._reader.claim(count) if self._reader else []

    def commit(self, outcomes: Sequence[Outcome], metadata: Mapping[str, str]) -> list[Outcome]:
        dead = [
            FailureRecord("failed", o.reason, o.detail, True, o.job.payload)
            for o in outcomes
            if o.state is State.FAILED
        ]
        assert self._reader is not None
        while dead:  # this goes first, so that no task is committed before the dead topic has it
            try:
                self._dead.send(dead)
                break
            except KafkaDownError:
                if self._reader.is_retired:
                    raise
        self._reader.commit(outcomes)
        return list(outcomes)

    def tick(self, host: str, spacing: float, pause: float = 0.0) -> tuple[bool, float]:
        return self._ticker.tick(time.monotonic(), spacing, pause)

    def take_slots(self, host: str, holding: int, limit: int) -> int:
        return limit

    def heartbeat(self, status: str) -> bool:
        return False

    def release(self, crashed: str | None = None) -> None:
        """Do nothing, since a dead node's partitions move when its leases run out."""

    def stop_claiming(self) -> None:
        if self._reader:
            self._reader.retire()

    def has_work_outside(self, hosts: Sequence[str]) -> bool:
        return self._topic.name not in hosts and not self.is_empty()

    def is_empty(self) -> bool:
        is_busy = self._reader is not None and not self._reader.is_idle()
        if is_busy or time.monotonic() < self._looked_at + 0.2:
            return False
        try:
            return all(span.offset >= span.end for span in self._topic.spans())
        except KafkaDownError:
            return False
        finally:
            self._looked_at = time.monotonic()

    # The rest works without joining the consumer group.

    def counts(self) -> Counts:
        spans, dead = self._topic.spans(), self._dead.spans()
        marks = read_marks("".join(span.marks for span in spans))
        finished = sum(count for mark, count in marks if mark == FINISHED)
        retried = sum(span.offset for span in dead)
        ever_dead = sum(span.end for span in dead)
        return Counts(
            discovered=sum(span.end for span in spans) - retried,
            running=sum(count for mark, count in marks if mark.isupper()),
            done=sum(span.offset for span in spans) + finished - ever_dead,
            failed=ever_dead - retried,
        )

    def failures(self) -> Iterator[FailureRecord]:
        return self._dead.read(self._dead.spans())

    def requeue_failed(self) -> int:
        spans = self._dead.spans()
        count = 0
        jobs = (Job(self._topic.name, each.payload) for each in self._dead.read(spans))
        while batch := list(itertools.islice(jobs, BATCH)):
            count += self.add(batch)
        self._dead.skip(spans)
        return count

    # Kafka has nowhere to keep keys, statuses or metadata.

    def seen(self, keys: Sequence[str]) -> set[str]:
        return set()

    def nodes(self) -> dict[str, str]:
        return {}

    def get_metadata(self, name: str) -> str | None:
        return None

    def set_metadata(self, name: str, value: str, *, only_if: str | None = None) -> bool:
        return False

    def drop(self) -> None:
        leases = [at.lease for at in self._topic.positions()]
        # A live holder would undo the clearing, and it is live until a whole lease has gone by.
        for _ in range(10 if any(leases) else 0):
            time.sleep(self._topic.lease_seconds / 10)
            if leases != [at.lease for at in self._topic.positions()]:
                raise SkitterError(
                    f"{self._topic.name} is being consumed. Stop its consumers first."
                )
        for topic in (self._topic, self._dead):
            topic.skip(topic.spans())

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._topic.close()
        self._dead.close()
        self._sender.close()
