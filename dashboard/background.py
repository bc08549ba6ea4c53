"""Work that may take a while on a large job, done off the request and remembered."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any


@dataclass
class Slot:
    thread: threading.Thread | None = None
    version: Hashable = None
    result: Any = None
    error: Exception | None = None


class Background:
    def __init__(self) -> None:
        self._slots: dict[Hashable, Slot] = {}
        self._lock = threading.Lock()

    def get(
        self, key: Hashable, version: Hashable, compute: Callable[[Any], Any]
    ) -> tuple[Any, bool]:
        """The latest result, and whether it is up to date. `compute` is given the one before."""

        def run() -> None:
            try:
                slot.result, slot.version = compute(slot.result), version
            except Exception as error:
                slot.error = error

        with self._lock:
            slot = self._slots.setdefault(key, Slot())
            if slot.version != version and not (slot.thread and slot.thread.is_alive()):
                slot.thread = threading.Thread(target=run, daemon=True)
                slot.thread.start()
        if slot.thread:
            slot.thread.join(0.3)  # a small job's result is ready before the page is sent
        if error := slot.error:
            slot.error = None
            raise error
        return slot.result, slot.version == version
