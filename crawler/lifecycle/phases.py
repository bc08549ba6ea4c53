"""Marks in a run's store that tell other processes what this one is in the middle of.

A mark is renewed every second, so that of a killed process fades by itself.
"""

import contextlib
import time
from collections.abc import Iterator

from persist.stores.store import TaskStore
from support.periodic import every

ALIVE = "phase alive"  # a node is anywhere between seeding and its last output
WRITING = "phase writing"  # the run is being assessed, and its outputs written
RETRYING = "phase retrying"  # its failed pages are being queued again
FADES_AFTER = 6.0  # seconds


@contextlib.contextmanager
def in_phase(store: TaskStore, phase: str) -> Iterator[None]:
    """Keep the mark for as long as the block runs. After an error, it is left to fade."""

    def mark() -> None:
        store.set_metadata(phase, str(time.time()))

    mark()
    with every(1.0, mark, "phase"):
        yield
    store.set_metadata(phase, "")


def is_in_phase(store: TaskStore, phase: str) -> bool:
    """Say whether any process has the mark."""
    return abs(time.time() - float(store.get_metadata(phase) or 0)) < FADES_AFTER
