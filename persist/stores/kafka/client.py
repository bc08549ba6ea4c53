"""What the Kafka back end and the Kafka output share: URLs, and sending with proof of delivery."""

import logging
import re
from typing import Any
from urllib.parse import parse_qsl

from confluent_kafka import KafkaError, KafkaException, Producer

from model.errors import SkitterError, UsageError
from support.text import redact

DELIVERY_SECONDS = 10
_PASSING = (KafkaError._MSG_TIMED_OUT, KafkaError._TRANSPORT, KafkaError._ALL_BROKERS_DOWN)

quiet = logging.getLogger("skitter.kafka")  # librdkafka reports each failed attempt to connect
quiet.addHandler(logging.NullHandler())
quiet.propagate = False


class KafkaDownError(SkitterError):
    pass


def split_url(url: str, *, needs_topic: bool) -> tuple[dict[str, Any], str]:
    """kafka://host:port,host:port/topic?librdkafka.setting=value as settings and a topic."""
    found = re.fullmatch(r"kafka://([^/?@]+)(?:/([\w.-]*))?(?:\?(.*))?", url, re.ASCII)
    if not found or needs_topic != bool(found[2]):
        raise UsageError(f"{redact(url)} must look like kafka://host:9092{'/topic' * needs_topic}")
    return {"bootstrap.servers": found[1], "logger": quiet, **dict(parse_qsl(found[3]))}, found[2]


class Sender:
    """One thread at a time may use it."""

    def __init__(self, config: dict[str, Any]) -> None:
        # No sticking to a partition: consumers should get even shares of a batch.
        safe = {"enable.idempotence": True, "message.timeout.ms": 1000 * DELIVERY_SECONDS}
        try:
            self.producer = Producer({"sticky.partitioning.linger.ms": 0} | safe | config)
        except KafkaException as error:
            raise UsageError(f"Kafka: {error.args[0].str()}") from None
        self._error: KafkaError | None = None

    def send(self, topic: str, value: bytes, key: str | None = None, headers: Any = None) -> None:
        while True:
            try:
                self.producer.produce(topic, value, key, headers=headers, on_delivery=self._report)
                return
            except BufferError:
                self.producer.poll(0.1)
            except KafkaException as error:
                raise SkitterError(
                    f"Kafka refused a message for {topic}: {error.args[0].str()}"
                ) from None

    def _report(self, error: KafkaError | None, message: object) -> None:
        self._error = self._error or error

    def flush(self) -> None:
        """Return only when the brokers have every message."""
        self.producer.flush()
        error, self._error = self._error, None
        if error:
            kind = KafkaDownError if error.code() in _PASSING else SkitterError
            raise kind(f"Kafka did not take the messages ({error.str()})")

    def close(self) -> None:
        self.producer.purge()
        self.producer.close()
