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
from persist.items import Placed, StoredPage, placed, read_pages
from persist.outputs.json_lines_file import json_line
from persist.outputs.registry import STDOUT, format_of, load
from persist.outputs.stale import Stale
from persist.stores.store import Store

OF_TYPE = " --type "


class SinkDownError(SkitterError):
    """The other end cannot be reached for now."""


class Sink(Protocol):
    name: str  # "" if each command must deliver the whole run, not only what is new
    batch: int  # pages in one delivery. After a crash, the last delivery may be made again.

    def deliver(self, items: list[Placed], *, is_good: bool) -> bool:
        """Write the items, and say whether all were written.

        Until the run is known to be good, an item that could change earlier data is held back.
        """

    def delete_stale(self, stale: Stale) -> None:
        """The run is good, and all its items are written."""
        return

    def close(self) -> None:
        return


class Feed:
    def __init__(
        self, store: Store, sink: Sink, wanted: str | None, *, from_start: bool = False
    ) -> None:
        self.sink = sink
        self.trouble = ""  # why the sink is behind
        self.delivered: set[int] | None = None  # if set, it keeps an item from going out twice
        # A position holds for one choice of type, as the other types were passed over.
        name = f"{sink.name}{OF_TYPE}{wanted}" if wanted else sink.name
        self._name = "" if from_start or not sink.name else name
        self._store = store
        self._wanted = wanted
        self._positions: dict[str, str] = {}  # in place of the notes, for a feed with no name

    @property
    def has_held_back(self) -> bool:
        return bool(self._read("held"))

    def pump(self, *, is_good: bool = False) -> bool:
        """Deliver what is new or, once the run is good, what was held back.

        Return False if the sink is down or another node is feeding it.
        """
        store, lock = self._store, f"fed {self._name}"
        is_shared = bool(self._name) and store.shared
        if is_shared and not store.take_slots(lock, 0, 1):
            return False
        try:
            is_done = self._deliver_from(
                "held" if is_good and self.has_held_back else "fed", is_good
            )
            self.trouble = ""
        except SinkDownError as error:
            self.trouble, is_done = str(error), False
        finally:
            if is_shared:
                store.take_slots(lock, 0, 0)
        return is_done

    def _deliver_from(self, mark: str, is_good: bool) -> bool:
        before = self._read(mark)
        unread = read_pages(self._store, int(before or 0))
        while batch := _next_batch(unread, self.sink.batch):
            items = [each for _, page in batch for each in placed(page, self._wanted)]
            if not self._deliver(items, is_good) and not self.has_held_back:
                self._write("held", before or "0", "")
            position = str(batch[-1][0])
            if not self._write(mark, position, before):
                return False  # another node has moved it meanwhile, so this one was taken for dead
            before = position
        return True

    def _deliver(self, items: list[Placed], is_good: bool) -> bool:
        if self.delivered is None:
            return self.sink.deliver(items, is_good=is_good)
        marks = [hash(item.identity or (page, number)) for page, number, item in items]
        new = [each for each, mark in zip(items, marks, strict=True) if mark not in self.delivered]
        is_complete = self.sink.deliver(new, is_good=is_good)
        self.delivered.update(marks)
        return is_complete

    def _read(self, mark: str) -> str:
        """Return how far the feed has "fed", or from where it has "held" items back."""
        if not self._name:
            return self._positions.get(mark, "")
        return self._store.get_metadata(f"{mark} {self._name}") or ""

    def _write(self, mark: str, position: str, only_if: str) -> bool:
        if not self._name:
            self._positions[mark] = position
            return True
        return self._store.set_metadata(f"{mark} {self._name}", position, only_if=only_if)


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

    def deliver(self, items: list[Placed], *, is_good: bool) -> bool:
        for *_, item in items:
            self._on_item(item.fields())
        return True


class StdoutSink(Sink):
    name, batch = "", 100
    _reserved: Any = None

    @classmethod
    def reserve(cls) -> None:
        """Keep standard output for the items. From now on, `print` writes to standard error."""
        cls._reserved, sys.stdout = sys.stdout, sys.stderr

    def deliver(self, items: list[Placed], *, is_good: bool) -> bool:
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
        return True


def open_sink(output: str, store: Store, *, follows_a_good_run: bool) -> Sink:
    """Connect to an output that is not a file."""
    if output == STDOUT:
        return StdoutSink()
    sink: Sink = load(format_of(output).writer)(output, store, follows_a_good_run)
    return sink
