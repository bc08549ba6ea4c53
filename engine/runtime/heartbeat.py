"""Tells the store once a second that this node is alive, and what its hosts are doing."""

import time
from collections.abc import Callable
from types import TracebackType

import msgspec

from model.errors import SkitterError
from scheduler.frontier import Frontier
from support.periodic import every


class Heartbeat:
    """Beats on a thread of its own, so that a slow page never looks like a dead node.

    `on_failure` must stop the engine, because a silent node loses its jobs to the others. The
    store answers each beat with whether the user has paused the work, and `on_beat` is told that.
    """

    def __init__(
        self,
        frontier: Frontier,
        on_failure: Callable[[SkitterError], object],
        on_beat: Callable[[bool], None] = lambda is_paused: None,
    ) -> None:
        self.is_paused = False
        self._frontier = frontier
        self._on_beat = on_beat
        self._beating = every(1.0, self._beat, "heartbeat", on_failure=on_failure)

    def __enter__(self) -> "Heartbeat":
        self._beat()
        self._beating.__enter__()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._beating.__exit__(kind, error, traceback)

    def _beat(self) -> None:
        status = {"at": time.time(), "hosts": self._frontier.status}
        self.is_paused = self._frontier.store.heartbeat(msgspec.json.encode(status).decode())
        self._on_beat(self.is_paused)
