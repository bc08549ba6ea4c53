"""A Kafka topic, and the record of how far its consumers have got.

The record is the committed offsets of a group that nobody joins. Kafka takes such a group's
commits from anyone at any time, whereas it refuses a member's during a rebalance.
"""

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from model.errors import SkitterError
from persist.stores.kafka.client import DELIVERY_SECONDS, KafkaDownError

_PERMANENT = (
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.INVALID_GROUP_ID,
    KafkaError.OFFSET_METADATA_TOO_LARGE,
)


@dataclass(frozen=True)
class Position:
    """One partition's commit. Its metadata is the marks and the lease, with a space between."""

    partition: int
    offset: int
    marks: str = ""  # see window.py
    lease: str = ""  # see group.py
    end: int = 0  # the offset after the partition's last message; only `spans` fills it in


class Topic:
    """Reads and commits a topic's offsets. Any thread may use it."""

    def __init__(self, config: dict[str, Any], name: str) -> None:
        self.name = name
        self.config = {
            "group.id": f"skitter.{name}",
            "allow.auto.create.topics": True,
            "session.timeout.ms": 10_000,
            "fetch.wait.max.ms": 100,
            **config,
            # The defaults would commit unfinished work, and start a new group at the end.
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
        }
        self._consumer: Consumer | None = None
        self._lock = threading.RLock()  # a Consumer admits one thread at a time

    @functools.cached_property
    def lease_seconds(self) -> float:
        """How long a silent node keeps its partitions."""
        return int(self.config["session.timeout.ms"]) / 1000

    def positions(self) -> list[Position]:
        """Return each partition's last commit."""
        with self._client() as client:
            for _ in range(20):  # a topic that is being made has no leader for a moment
                described = client.list_topics(self.name, DELIVERY_SECONDS).topics[self.name]
                if not described.error:
                    break
                time.sleep(0.25)
            else:
                raise SkitterError(
                    f"Kafka has no topic {self.name}. Create it. ({described.error})"
                )
            partitions = [TopicPartition(self.name, number) for number in described.partitions]
            return list(map(_position, _checked(client.committed(partitions, DELIVERY_SECONDS))))

    def spans(self) -> list[Position]:
        """Return the positions with their ends. One that is outside its log moves to the start."""
        spans = []
        with self._client() as client:
            for at in self.positions():
                partition = TopicPartition(self.name, at.partition)
                low, end = client.get_watermark_offsets(partition, DELIVERY_SECONDS)
                kept = at if low <= at.offset <= end else replace(at, offset=low, marks="")
                spans.append(replace(kept, end=end))
        return spans

    def commit(self, positions: Iterable[Position]) -> None:
        """Store the positions, and wait for the broker to confirm them."""
        offsets = [
            TopicPartition(self.name, at.partition, at.offset, f"{at.marks} {at.lease}".rstrip())
            for at in positions
        ]
        if offsets:
            with self._client() as client:
                _checked(client.commit(offsets=offsets, asynchronous=False))

    def skip(self, spans: list[Position]) -> None:
        """Mark every message in the spans as finished."""
        self.commit(Position(span.partition, span.end) for span in spans)

    def unread(self, spans: list[Position]) -> Iterator[Message]:
        """Yield the messages in the spans, and commit nothing."""
        with self.explaining_errors(), contextlib.closing(Consumer(self.config)) as reader:
            for span in (span for span in spans if span.offset < span.end):
                offset = span.offset
                reader.assign([TopicPartition(self.name, span.partition, offset)])
                while offset < span.end:
                    message = reader.poll(DELIVERY_SECONDS)
                    if message is None or message.error():
                        raise KafkaDownError(f"cannot read the Kafka topic {self.name}")
                    offset = (message.offset() or 0) + 1
                    if offset <= span.end:
                        yield message

    def close(self) -> None:
        with self._lock:
            if self._consumer is not None:
                self._consumer.close()

    @contextlib.contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Turn librdkafka's errors into ours, which tell an outage from a permanent error."""
        try:
            yield
        except KafkaException as error:
            kind = SkitterError if _is_permanent(error.args[0]) else KafkaDownError
            servers = self.config["bootstrap.servers"]
            raise kind(f"Kafka at {servers}, topic {self.name}: {error.args[0].str()}") from None

    @contextlib.contextmanager
    def _client(self) -> Iterator[Consumer]:
        with self._lock, self.explaining_errors():
            if self._consumer is None:
                self._consumer = Consumer(self.config)
            yield self._consumer


def _is_permanent(error: KafkaError) -> bool:
    return error.fatal() or "AUTHORIZATION" in error.name() or error.code() in _PERMANENT


def report_error(error: KafkaError, known: set[int]) -> None:
    """Raise a permanent error. Log any other once, since librdkafka tries again by itself."""
    if _is_permanent(error):
        raise KafkaException(error)
    if error.code() not in known:
        known.add(error.code())
        logging.getLogger("skitter").warning("Kafka: %s", error.str())


def _position(commit: TopicPartition) -> Position:
    marks, _, lease = (commit.metadata or "").partition(" ")
    return Position(commit.partition, max(commit.offset, 0), marks, lease)


def _checked(partitions: list[TopicPartition]) -> list[TopicPartition]:
    for partition in partitions:
        if partition.error:
            raise KafkaException(partition.error)
    return partitions
