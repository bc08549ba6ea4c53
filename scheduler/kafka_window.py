"""The messages of one Kafka partition that this consumer has read and not yet committed.

Kafka commits one offset for a partition, so only the finished prefix can be committed. What
happened beyond it goes in the commit's metadata, one character for each message: "." is finished,
a small letter is waiting and a capital is running, and "a", "b", "c"... count its crashes.
The next owner thus skips finished work, and can find a task that kills its process.
"""

import itertools
from dataclasses import dataclass, field

from model.job import Job

MAX_METADATA = 4000  # brokers take 4,096 bytes. Messages beyond this many may be run again.


@dataclass(slots=True)
class Entry:
    job: Job
    is_running: bool = False
    is_finished: bool = False


@dataclass
class Window:
    start: int  # the committed offset, or a negative number if there is none
    inherited: str  # the metadata that came with it
    entries: dict[int, Entry] = field(default_factory=dict)  # by offset, in order
    running: int = 0
    is_leaving: bool = False  # it is being handed to another consumer
    end: int = -1  # the offset after the last one read

    def admit(self, offset: int, job: Job) -> Entry:
        index = offset - self.start
        mark = (
            self.inherited[index] if self.start >= 0 and 0 <= index < len(self.inherited) else "a"
        )
        # A message that its last owner left running has just been through one more crash.
        job.crashes = max(ord(mark.lower()) - ord("a"), 0) + mark.isupper()
        entry = self.entries[offset] = Entry(job, is_finished=mark == ".")
        self.end = offset + 1
        return entry

    def position(self) -> tuple[int, str]:
        """Forget the finished prefix, and return the offset and the metadata to commit."""
        for offset in list(
            itertools.takewhile(lambda o: self.entries[o].is_finished, self.entries)
        ):
            del self.entries[offset]
        first = next(iter(self.entries), self.end)
        marks = "".join(
            _mark(self.entries.get(o)) for o in range(first, min(self.end, first + MAX_METADATA))
        )
        unread = self.inherited[self.end - self.start :] if self.start >= 0 else ""
        return first, (marks + unread)[:MAX_METADATA].rstrip("a")


def _mark(entry: Entry | None) -> str:
    if entry is None or entry.is_finished:
        return "."
    return chr(ord("A" if entry.is_running else "a") + min(entry.job.crashes, 25))
