"""What the Kafka back end and the Kafka output share: URLs, and sending with proof of delivery."""

import logging
import re
from typing import Any
from urllib.parse import parse_qsl

from confluent_kafka import KafkaError, KafkaException, Producer

from model.errors import SkitterError, UsageError
from support.text import redact

DELIVERY_SECONDS = 10
_TEMPORARY = (KafkaError._MSG_TIMED_OUT, KafkaError._TRANSPORT, KafkaError._ALL_BROKERS_DOWN)

_quiet_log = logging.getLogger("skitter.kafka")  # librdkafka reports each failed attempt to connect
_quiet_log.addHandler(logging.NullHandler())
_quiet_log.propagate = False


class KafkaDownError(SkitterError):
    """The brokers cannot be reached, so trying again later may work."""


def split_url(url: str, *, needs_topic: bool) -> tuple[dict[str, Any], str]:
    """Split kafka://host:port,host:port/topic?librdkafka.setting=value into settings and topic."""
    found = re.fullmatch(r"kafka://([^/?@]+)(?:/([\w.-]*))?(?:\?(.*))?", url, re.ASCII)
    if not found or needs_topic != bool(found[2]):
        example = "kafka://host:9092/topic" if needs_topic else "kafka://host:9092"
        raise UsageError(f"{redact(url)} must look like {example}")
    servers, topic, query = found.groups()
    return {"bootstrap.servers": servers, "logger": _quiet_log, **dict(parse_qsl(query))}, topic


class Sender:
    """A producer that reports whether its messages arrived. One thread at a time may use it."""

    def __init__(self, config: dict[str, Any]) -> None:
        safe = {"enable.idempotence": True, "message.timeout.ms": 1000 * DELIVERY_SECONDS}
        try:
            # Messages do not stick to one partition, so consumers get even shares of a batch.
            self.producer = Producer({"sticky.partitioning.linger.ms": 0} | safe | config)
        except KafkaException as error:
            raise UsageError(f"Kafka: {error.args[0].str()}") from None
        self._error: KafkaError | None = None

    def send(self, topic: str, value: bytes, key: str | None = None, headers: Any = None) -> None:
        """Queue a message, waiting for room if need be. `flush` tells whether it arrived."""
        while True:
            try:
                self.producer.produce(
                    topic, value, key, headers=headers, on_delivery=self._on_delivery
                )
                return
            except BufferError:
                self.producer.poll(0.1)
            except KafkaException as error:
                raise SkitterError(
                    f"Kafka refused a message for {topic}: {error.args[0].str()}"
                ) from None

    def _on_delivery(self, error: KafkaError | None, message: object) -> None:
        if self._error is None:
            self._error = error

    def flush(self) -> None:
        """Return only when the brokers have every message."""
        self.producer.flush()
        error, self._error = self._error, None
        if error:
            kind = KafkaDownError if error.code() in _TEMPORARY else SkitterError
            raise kind(f"Kafka did not take the messages ({error.str()})")

    def close(self) -> None:
        self.producer.purge()
        self.producer.close()
