"""Keeps relative paths where they were when a parser or a task changes the current folder."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Anchor:
    """The folder that was current when this object was made."""

    folder: str = field(default_factory=os.getcwd)

    def resolve(self, path: Path) -> Path:
        """Return where the path led at first. It stays relative, for messages, while it can."""
        with contextlib.suppress(FileNotFoundError):  # the current folder has been deleted
            if os.getcwd() == self.folder:
                return path
        return self.folder / path


# A crawl's folder has an anchor of its own. A task may open any queue by name, so the queues of a
# process share one, for as long as any consumer runs. This has an entry for each consumer.
_queue_anchors: list[Anchor] = []


@contextlib.contextmanager
def anchoring_queues() -> Iterator[None]:
    """Within this block, a task that changes the current folder does not move the task queues."""
    _queue_anchors.append(_queue_anchors[0] if _queue_anchors else Anchor())
    try:
        yield
    finally:
        _queue_anchors.pop()


def queue_path(path: Path) -> Path:
    """Return where a task queue's relative path leads."""
    for anchor in _queue_anchors[:1]:  # a slice, as another thread may empty the list
        return anchor.folder / path
    return path
