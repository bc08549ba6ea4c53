"""The unfinished messages of one Kafka partition.

Kafka commits one offset for a partition, so only the finished prefix can be committed. What
happened beyond it goes in the commit's metadata, one mark for each message: "." is finished, a
small letter is waiting and a capital is running, and "a", "b", "c"... count its crashes. A number
repeats the mark before it, so "A.900b" is one running, 900 finished and one waiting.
The next owner thus skips finished work, and can find a task that kills its process.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from model.job import Job

FINISHED = "."
# Brokers take 4,096 bytes of metadata. Finished messages that lie beyond these may be run again.
MAX_MARKS = 3700
MAX_LISTED = 20_000


@dataclass(slots=True)
class Entry:
    """A message that has been read and is not finished."""

    window: "Window"
    offset: int
    job: Job
    is_running: bool = False

    def count_attempt(self) -> None:
        """Record a try that failed."""
        self.job = replace(self.job, attempts=self.job.attempts + 1)


class Window:
    """The messages of one partition, from its committed offset to the last one read."""

    def __init__(self, partition: int, offset: int, marks: str) -> None:
        """Take up the partition where its last owner left it."""
        self.partition = partition
        self.end = offset  # the offset after the last one read
        self.entries: dict[int, Entry] = {}  # read and not finished, in order
        self.running = 0
        self.is_leaving = False  # it is going to another node, so nothing more may start
        self.held_back: list[Entry] = []  # these fell due while it was leaving
        self._unread: dict[int, int] = {}  # by offset, the crashes of what the last owner left
        for mark, count in read_marks(marks):
            if mark != FINISHED:
                # A message that was left running has just been through one more crash.
                crashes = ord(mark.lower()) - ord("a") + (1 if mark.isupper() else 0)
                self._unread |= dict.fromkeys(range(offset, offset + count), crashes)
            offset += count
        self._inherited_end = offset  # the last owner's marks reach up to here
        self._started_end = offset  # no message from here on has ever started

    def admit(self, offset: int, job: Job) -> Entry | None:
        """Take in a message that was read. Return None if it is finished already."""
        self.end = offset + 1
        if offset < self._inherited_end:
            if offset not in self._unread:
                return None
            job = replace(job, crashes=self._unread.pop(offset))
        entry = self.entries[offset] = Entry(self, offset, job)
        return entry

    def start(self, entry: Entry) -> None:
        """Mark a message as running."""
        entry.is_running = True
        self.running += 1
        self._started_end = max(self._started_end, entry.offset + 1)

    def stop(self, entry: Entry, *, is_finished: bool) -> None:
        """Mark a message as finished, or as waiting again."""
        entry.is_running = False
        self.running -= 1
        if is_finished:
            del self.entries[entry.offset]

    def leave(self) -> None:
        """Start nothing more, because the partition is going to another node."""
        self.is_leaving = True

    def stay(self) -> list[Entry]:
        """Keep the partition after all, and return the entries that were held back."""
        self.is_leaving = False
        entries, self.held_back = self.held_back, []
        return entries

    def position(self) -> tuple[int, str]:
        """Return the offset and the marks to commit."""
        known = itertools.takewhile(lambda pair: pair[0] < self._started_end, self._unfinished())
        listed = list(itertools.islice(known, MAX_LISTED))
        if not listed:
            return next(iter(self.entries), max(self.end, self._started_end)), ""
        runs, at = [], listed[0][0]
        for offset, mark in listed:
            if offset > at:
                runs.append((FINISHED, offset - at))
            runs.append((mark, 1))
            at = offset + 1
        if len(listed) < MAX_LISTED and at < self._started_end:
            runs.append((FINISHED, self._started_end - at))
        return listed[0][0], _write_marks(runs)

    def _unfinished(self) -> Iterator[tuple[int, str]]:
        for offset, entry in self.entries.items():
            yield offset, _mark(entry.job.crashes, entry.is_running)
        for offset, crashes in self._unread.items():
            if offset >= self.end:  # otherwise the broker no longer has it
                yield offset, _mark(crashes, False)


def read_marks(marks: str) -> list[tuple[str, int]]:
    """Return each mark with the number of messages that it stands for."""
    return [(mark, int(count or 1)) for mark, count in re.findall(r"([.a-zA-Z])(\d*)", marks)]


def _write_marks(runs: list[tuple[str, int]]) -> str:
    text = ""
    for mark, alike in itertools.groupby(runs, key=lambda run: run[0]):
        count = sum(count for _, count in alike)
        text += f"{mark}{count}" if count > 1 else mark
        if len(text) > MAX_MARKS:
            break
    return text


def _mark(crashes: int, is_running: bool) -> str:
    return chr(ord("A" if is_running else "a") + min(crashes, 25))
