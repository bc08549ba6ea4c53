"""Outputs that are written while the crawl runs. Each reads the store from its own position.

Items reach a feed only after they are stored, so a feed that is down loses nothing.
"""

import itertools
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, Protocol, TextIO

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
    """Where a feed delivers items: a server, standard output or the user's callback.

    A sink that the registry names is made as `Class(url, store, follows_a_good_run)`.
    """

    name: str  # its position is stored under this; if it is "", each command delivers the whole run
    batch: int  # pages in one delivery. After a crash, the last delivery may be made again.

    def deliver(self, items: list[Placed], *, is_good: bool) -> bool:
        """Write the items, and say whether all were written.

        Until the run is known to be good, an item that could change earlier data is held back.
        """

    def delete_stale(self, stale: Stale) -> None:
        """Delete what earlier runs wrote and this one did not. It is called after a good run."""
        return

    def close(self) -> None:
        """Let go of the connection, if there is one."""
        return


class Feed:
    """Delivers a run's items to one sink, and remembers in the store how far it has got.

    It keeps two positions: "fed", up to which pages were offered to the sink, and "held", from
    which the sink has held items back. Those words are part of the metadata's stored names.
    """

    def __init__(
        self,
        store: Store,
        sink: Sink,
        wanted: str | None,
        *,
        from_start: bool = False,
        delivered: set[int] | None = None,
    ) -> None:
        """`delivered`, if given, collects a hash of each item, so that none goes out twice."""
        self.sink = sink
        self.outage = ""  # why the sink is behind
        self.delivered = delivered
        # A position holds for one choice of type, as the other types were passed over.
        name = f"{sink.name}{OF_TYPE}{wanted}" if wanted else sink.name
        self._name = "" if from_start or not sink.name else name
        self._store = store
        self._wanted = wanted
        self._positions: dict[str, str] = {}  # a feed with no name keeps them only in memory

    @property
    def has_held_back(self) -> bool:
        """Whether some items are waiting for the run to be found good."""
        return bool(self._position("held"))

    def pump(self, *, is_good: bool = False) -> bool:
        """Deliver what is new or, once the run is good, what was held back.

        Return False if the sink is down or another node is feeding it.
        """
        lock = f"fed {self._name}"  # a single slot, which only one node can hold
        needs_lock = bool(self._name) and self._store.shared
        if needs_lock and not self._store.take_slots(lock, 0, 1):
            return False
        try:
            which = "held" if is_good and self.has_held_back else "fed"
            is_done = self._deliver_from(which, is_good)
        except SinkDownError as error:
            self.outage = str(error)
            return False
        finally:
            if needs_lock:
                self._store.take_slots(lock, 0, 0)
        self.outage = ""
        return is_done

    def _deliver_from(self, which: str, is_good: bool) -> bool:
        before = self._position(which)
        unread = read_pages(self._store, int(before or 0))
        while batch := _next_batch(unread, self.sink.batch):
            items = [each for _, page in batch for each in placed(page, self._wanted)]
            if not self._deliver(items, is_good) and not self.has_held_back:
                self._move("held", before or "0", only_if="")
            position = str(batch[-1][0])
            if not self._move(which, position, only_if=before):
                return False  # another node took this one for dead, and has moved the position
            before = position
        return True

    def _deliver(self, items: list[Placed], is_good: bool) -> bool:
        if self.delivered is None:
            return self.sink.deliver(items, is_good=is_good)
        hashes = [hash(item.identity or (page, number)) for page, number, item in items]
        new = [each for each, h in zip(items, hashes, strict=True) if h not in self.delivered]
        is_complete = self.sink.deliver(new, is_good=is_good)
        self.delivered.update(hashes)
        return is_complete

    def _position(self, which: str) -> str:
        if not self._name:
            return self._positions.get(which, "")
        return self._store.get_metadata(f"{which} {self._name}") or ""

    def _move(self, which: str, position: str, *, only_if: str) -> bool:
        if not self._name:
            self._positions[which] = position
            return True
        return self._store.set_metadata(f"{which} {self._name}", position, only_if=only_if)


def _next_batch(
    unread: Iterator[tuple[int, StoredPage]], most: int
) -> list[tuple[int, StoredPage]]:
    """Take up to `most` pages, or fewer if they hold many items."""
    batch = []
    items = 0
    for position, page in itertools.islice(unread, most):
        batch.append((position, page))
        items += len(page.items)
        if items >= 10 * most:
            break
    return batch


class CallbackSink(Sink):
    """Gives each item to the `on_item` function of `crawl`."""

    name = "on_item"
    batch = 1

    def __init__(self, on_item: Callable[[dict[str, Any]], object]) -> None:
        self._on_item = on_item

    def deliver(self, items: list[Placed], *, is_good: bool) -> bool:
        for *_, item in items:
            self._on_item(item.fields())
        return True


class StdoutSink(Sink):
    """Streams the items as JSON Lines, for `-o -`."""

    name = ""
    batch = 100
    _reserved: TextIO | None = None

    @classmethod
    def reserve(cls) -> None:
        """Keep standard output for the items. From now on, `print` writes to standard error."""
        cls._reserved = sys.stdout
        sys.stdout = sys.stderr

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
