"""A Kafka topic as seen from outside its consumer group: how far the group has got."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from confluent_kafka import Consumer, KafkaException, TopicPartition

from model.errors import SkitterError
from scheduler.kafka_client import DELIVERY_SECONDS, KafkaDownError


class Topic:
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
        self._observer: Consumer | None = None

    @contextlib.contextmanager
    def _client(self) -> Iterator[Consumer]:
        try:
            if self._observer is None:
                self._observer = Consumer(self.config)
            yield self._observer
        except KafkaException as error:
            servers = self.config["bootstrap.servers"]
            raise KafkaDownError(
                f"Kafka at {servers}, topic {self.name}: {error.args[0].str()}"
            ) from None

    def spans(self) -> list[tuple[int, int, int, str]]:
        """For each partition: its number, the group's offset, its end and the commit's metadata."""
        with self._client() as client:
            for _ in range(20):  # a topic that is being made has no leader for a moment
                about = client.list_topics(self.name, DELIVERY_SECONDS).topics[self.name]
                if not about.error:
                    break
                time.sleep(0.25)
            else:
                raise SkitterError(f"Kafka has no topic {self.name}. Create it. ({about.error})")
            partitions = [TopicPartition(self.name, number) for number in about.partitions]
            spans = []
            for at in client.committed(partitions, DELIVERY_SECONDS):
                low, high = client.get_watermark_offsets(
                    TopicPartition(self.name, at.partition), DELIVERY_SECONDS
                )
                spans.append((at.partition, max(at.offset, low), high, at.metadata or ""))
            return spans

    def unread(self, spans: list[tuple[int, int, int, str]]) -> Iterator[bytes]:
        with self._client() as client:
            for partition, offset, end, _ in spans:
                client.assign(
                    [TopicPartition(self.name, partition, offset)] if offset < end else []
                )
                while offset < end:
                    message = client.poll(DELIVERY_SECONDS)
                    if message is None or message.error():
                        raise KafkaDownError(f"cannot read the Kafka topic {self.name}")
                    offset = (message.offset() or 0) + 1
                    yield message.value() or b""
            client.unassign()

    def skip(self, spans: list[tuple[int, int, int, str]]) -> None:
        """Move the group to the ends of the spans.

        Kafka refuses this while the group has members.
        """
        with self._client() as client:
            ends = [TopicPartition(self.name, partition, end) for partition, _, end, _ in spans]
            client.commit(offsets=ends, asynchronous=False)

    def close(self) -> None:
        if self._observer is not None:
            self._observer.close()
