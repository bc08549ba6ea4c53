"""Outputs that are written while the crawl runs. Each reads the store from its own position.

Items reach a feed only after they are stored, so a feed that is down loses nothing.
"""

import itertools
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from model.errors import SkitterError
from model.text import redact
from persist.items import Placed, StoredPage, placed, read_pages
from persist.outputs import STDOUT, json_line
from scheduler.backlog import KAFKA_SCHEME, Store

OF_TYPE = " --type "


class SinkDownError(SkitterError):
    """The other end cannot be reached for now."""


class Sink(Protocol):
    name: str  # "" if each command must deliver the whole run, not only what is new
    batch: int  # pages in one delivery. After a crash, the last delivery may be made again.

    def deliver(self, items: list[Placed]) -> None: ...

    def finish(self, store: Store, *, whole: bool) -> None:
        """The run is over and sound. If `whole`, it saw every page of the site."""
        return

    def close(self) -> None:
        return


class Feed:
    def __init__(
        self, store: Store, sink: Sink, wanted: str | None, *, from_start: bool = False
    ) -> None:
        self.sink = sink
        # A position holds for one choice of type, as the other types were passed over.
        note = f"fed {sink.name}" + f"{OF_TYPE}{wanted}" * bool(wanted)
        self._note = "" if from_start or not sink.name else note
        self.trouble = ""  # why the sink is behind
        self._store = store
        self._wanted = wanted
        self._position = 0

    def pump(self) -> bool:
        """Deliver what is new. Return False if the sink is down or another node is feeding it."""
        store, note = self._store, self._note
        if note and store.shared and not store.seats(note, 0, 1):
            return False
        try:
            self._position = int(store.note(note) or 0) if note else self._position
            unread = read_pages(store, self._position)
            while batch := _next_batch(unread, self.sink.batch):
                self.sink.deliver(
                    [each for _, page in batch for each in placed(page, self._wanted)]
                )
                before, self._position = self._position, batch[-1][0]
                # If another node has moved it meanwhile, this one was taken for dead.
                if note and not store.set_note(
                    note, str(self._position), only_if=str(before or "")
                ):
                    return False
            self.trouble = ""
        except SinkDownError as error:
            self.trouble = str(error)
        finally:
            if note and store.shared:
                store.seats(note, 0, 0)
        return not self.trouble


def _next_batch(
    unread: Iterator[tuple[int, StoredPage]], most: int
) -> list[tuple[int, StoredPage]]:
    batch, items = [], 0
    for entry in itertools.islice(unread, most):
        batch.append(entry)
        if (items := items + len(entry[1].items)) >= 10 * most:
            break
    return batch


class CallbackSink(Sink):
    name, batch = "on_item", 1

    def __init__(self, on_item: Callable[[dict[str, Any]], object]) -> None:
        self._on_item = on_item

    def deliver(self, items: list[Placed]) -> None:
        for *_, item in items:
            self._on_item(item.fields())


class StdoutSink(Sink):
    name, batch = "", 100
    _reserved: Any = None

    @classmethod
    def reserve(cls) -> None:
        """Keep standard output for the items. From now on, `print` writes to standard error."""
        cls._reserved, sys.stdout = sys.stdout, sys.stderr

    def deliver(self, items: list[Placed]) -> None:
        text = b"".join(json_line(item) for *_, item in items)
        # JSON escapes most control codes, but not these.
        text = re.sub(rb"\x7f|\xc2[\x80-\x9f]", lambda code: b"\\u%04x" % code[0][-1], text)
        stream = self._reserved or sys.stdout
        try:
            stream.buffer.write(text)
            stream.buffer.flush()
        except BrokenPipeError:
            # Otherwise Python would complain as it flushes on the way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            raise


def open_sink(output: str, store: Store) -> Sink:
    if output == STDOUT:
        return StdoutSink()
    if output.startswith(KAFKA_SCHEME):
        from persist.kafka_sink import KafkaSink

        return KafkaSink(output, redact(output))
    from persist.postgres_sink import PostgresSink

    return PostgresSink(output, redact(output), store.note("source") or "")
