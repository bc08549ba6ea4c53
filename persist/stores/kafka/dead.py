"""A queue's dead tasks, in the topic NAME.dead.

Each is one FailureRecord, as JSON. If that is too large for a message, the value is the task as it
was published, and the rest goes in a header.
"""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from model.job import FailureRecord
from persist.stores.kafka.client import Sender
from persist.stores.kafka.topic import Position, Topic

HEADER = "setback"  # existing topics fix this older name for a failure record
# By default librdkafka sends 1,000,000 bytes, and a broker takes 48,588 more.
MAX_MESSAGE, HEADER_ROOM = 1_000_000, 40_000


class DeadTopic(Topic):
    """The topic of failure records. Its committed offsets mark those that were retried."""

    def __init__(self, config: dict[str, Any], queue: str) -> None:
        super().__init__(config, f"{queue}.dead")
        self._given = config

    def send(self, dead: list[FailureRecord]) -> None:
        """Return only when the brokers have all these records."""
        for each in dead:
            value, headers = msgspec.json.encode(each), None
            if len(value) > self._max_message:
                rest = replace(each, detail=each.detail[-5000:], payload="")
                value = each.payload.encode()
                headers = {HEADER: msgspec.json.encode(rest)}
            self._sender.send(self.name, value, headers=headers)
        self._sender.flush()

    def read(self, spans: list[Position]) -> Iterator[FailureRecord]:
        """Yield the records that have not been retried or cleared."""
        for message in self.unread(spans):
            value = message.value() or b""
            header = dict(message.headers() or ()).get(HEADER)
            dead = msgspec.json.decode(header or value, type=FailureRecord)
            yield replace(dead, payload=value.decode()) if header else dead

    def close(self) -> None:
        if "_sender" in vars(self):  # it is made only when a task dies
            self._sender.close()
        super().close()

    @property
    def _max_message(self) -> int:
        return int(self._given.get("message.max.bytes", MAX_MESSAGE))

    @functools.cached_property
    def _sender(self) -> Sender:
        return Sender(self._given | {"message.max.bytes": self._max_message + HEADER_ROOM})
