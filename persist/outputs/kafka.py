"""Kafka: each item is one JSON message, keyed so that a compacted topic keeps it once."""

import hashlib

from persist.items import Placed
from persist.outputs.feeds import Sink, SinkDownError
from persist.stores.kafka.client import KafkaDownError, Sender, split_url
from persist.stores.store import Store
from support.text import redact


class KafkaSink(Sink):
    """Sends items to a topic: during the crawl if it is the first run, or else once it is good."""

    batch = 500

    def __init__(self, url: str, store: Store, follows_a_good_run: bool) -> None:
        self.name = redact(url)
        self._site = store.get_metadata("kafka site") or ""  # two sites may both have an item 7
        self._follows_a_good_run = follows_a_good_run
        config, self._topic = split_url(url, needs_topic=True)
        self._sender = Sender(config)

    def deliver(self, items: list[Placed], *, is_good: bool) -> bool:
        if self._follows_a_good_run and not is_good:
            return False  # a message replaces the last one with its key, which a good run sent
        for page, number, item in items:
            name = f"{item.identity}{self._site}" if item.identity else f"{page} {number}"
            key = hashlib.sha256(name.encode()).hexdigest()
            self._sender.send(self._topic, bytes(item.json), key[:32], {"type": item.type})
        try:
            self._sender.flush()
        except KafkaDownError as error:
            raise SinkDownError(f"{self.name}: {error}") from None
        return True

    def close(self) -> None:
        self._sender.close()
