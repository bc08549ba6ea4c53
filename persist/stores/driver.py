"""What the registry needs from each back end's folder: a way to open and to list its stores."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from persist.stores.store import Store, TaskStore


@dataclass(frozen=True)
class Driver:
    """Reaches the back end that one setting names. It imports its library only when it is used."""

    setting: str

    def open_queue(self, name: str, dedupe_for: float, node: str = "") -> TaskStore:
        """Open a task queue.

        It forgets a task's key when the task fails, or `dedupe_for` seconds after it succeeds.
        """
        raise NotImplementedError

    def open_crawl(self, name: str, run: int, file: Path, shared: bool, node: str = "") -> Store:
        """Open the store of one run of a crawl, if the back end `keeps_crawls`.

        `file` is a place for it in the crawl's folder. `shared` says that other processes use it.
        """
        raise NotImplementedError

    def queues(self) -> Sequence[str]:
        """Return the names of the task queues, where the back end can list them."""
        return ()

    def crawls(self) -> Sequence[str]:
        """Return the names of the crawls that it holds outside their own folders."""
        return ()

    def has_queue(self, name: str) -> bool:
        """Say whether a task queue exists."""
        return name in self.queues()
