"""A crawl's folder. It keeps the history of the runs, and each run has a store of its own."""

import contextlib
import os
import re
import shutil
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from model.errors import SkitterError, UsageError
from persist.history import GoodRun, History, Purpose
from persist.stores.anchor import Anchor
from persist.stores.registry import DEFAULT_BACKEND, backend_of, driver_for
from persist.stores.store import Store, TaskStore
from support.atomic import replacing

HOME = Path("crawls")
LABEL = "job.json"


@dataclass(frozen=True)
class Label:
    """job.json: what commands need to find the crawl again. It holds no secret."""

    name: str
    queue: str
    command: list[str] | None = None
    site: str = ""  # its file; empty for a bare URL
    is_trial: bool = False  # it has had no full run
    # An edited command finds its earlier crawl by these. The starts and outputs are digests.
    starts: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    follow: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()


class CrawlFolder:
    """What `--job` names. With a distributed back end, the history and the runs are kept there."""

    def __init__(self, name: str, queue: str = DEFAULT_BACKEND, path: Path | None = None) -> None:
        self.name = os.path.normpath(name).replace(os.sep, "/")
        self._path = path or Path(name)
        self._anchor = Anchor()
        self.queue = queue
        self.backend = backend_of(queue, for_crawl=True)

    @property
    def path(self) -> Path:
        """Where the folder is, even if a parser has changed the current folder."""
        return self.anchored(self._path)

    def anchored(self, path: Path) -> Path:
        """Return where a relative path led when this object was made."""
        return self._anchor.resolve(path)

    def inside(self, name: str) -> "CrawlFolder":
        """Return a separate crawl, in a folder within this one."""
        return CrawlFolder(f"{self.name}/{name}", self.queue, self.path / name)

    def open(self, run: int, *, shared: bool = False, node: str = "") -> Store:
        """Open a run's store. Run 0 holds only the history."""
        return driver_for(self.queue).open_crawl(self.name, run, self._file(run), shared, node)

    def current_run(self) -> contextlib.closing[Store]:
        """Open the store of the latest run, for a `with` block."""
        return contextlib.closing(self.open(self.history().current))

    def opened(self, run: int) -> contextlib.closing[Store]:
        """Open a run that exists, for a `with` block. One that was deleted is not made anew."""
        if not (self.backend.is_distributed or self._file(run).exists()):
            raise SkitterError(f"{self.path} has no run {run} just now")
        return contextlib.closing(self.open(run))

    def live_nodes(self, store: TaskStore) -> dict[str, str]:
        """Return the status of each node that is at work.

        A killed node stays listed until its lease runs out. On one machine, the folder's lock
        shows at once that it has gone.
        """
        return store.nodes() if self.backend.is_distributed or self.is_locked() else {}

    def is_locked(self) -> bool:
        """Say whether a process on this machine is running the crawl, and keeps others out."""
        if not (self.path / "lock").exists():
            return False
        with contextlib.closing(sqlite3.connect(self.path / "lock", timeout=0)) as lock:
            try:
                lock.execute("PRAGMA user_version")
            except sqlite3.OperationalError:
                return True
        return False

    def has_state(self) -> bool:
        """Say whether there is anything to open. A server is taken to have it, without asking."""
        return self.backend.is_distributed or (self.backend.is_durable and self._file(0).exists())

    def search_index(self, run: int) -> Path:
        """Return the folder of a run's search index."""
        return self._file(run).with_suffix(".index")

    @property
    def page_cache(self) -> Path | None:
        """The page cache's file, or None for a crawl that keeps nothing on disk."""
        return self.path / "state" / "pages.sqlite" if self.backend.is_durable else None

    def history(self) -> History:
        """Read the history of the runs."""
        return self._read_history()[0]

    def begin(self, purpose: Purpose, *, fresh: bool) -> tuple[History, bool]:
        """Resume the unfinished run, or start the next. Say whether it was resumed."""
        while True:  # another node may get there first
            old, stored = self._read_history()
            if old.state == "unfinished" and (not fresh or self.is_being_run(old.current)):
                # Nodes with different targets may share a crawl.
                if old.purpose.target != purpose.target and not self.backend.is_distributed:
                    raise UsageError(
                        f"{self.path} holds an unfinished crawl of something else. "
                        "Give another --job, or abandon that crawl with --fresh."
                    )
                has_full_run = old.has_full_run or not purpose.trial
                new = replace(old, purpose=purpose, has_full_run=has_full_run)
                if new == old or self._write_history(new, stored):
                    return new, True
            elif self._write_history(new := old.next_run(purpose), stored):
                for run in old.runs - new.runs:
                    self._delete(run)
                return new, False

    def set_state(self, run: int, state: str, **facts: bool) -> None:
        """Record how a run ended, unless another node has begun a later run."""
        while True:
            old, stored = self._read_history()
            if old.current != run or self._write_history(old.ended(state, **facts), stored):
                return

    def _read_history(self) -> tuple[History, str]:
        with contextlib.closing(self.open(0)) as store:
            stored = store.get_metadata("history") or ""
        fields = msgspec.json.decode(stored or "{}")
        history = msgspec.convert(fields, History)
        if "baseline" in fields:
            history = self._upgrade(history, fields)
        return history, stored

    def _upgrade(self, history: History, fields: dict[str, Any]) -> History:
        """Release 0.1.0 named one good run. A run within the user's limits was only "sound"."""
        whole = history.current if history.state == "good" else fields["baseline"]
        good = [GoodRun(whole)] if whole else []
        if (last := history.last_finished) not in (0, whole):
            with contextlib.closing(self.open(last)) as store:
                # "verdict" is the stored name of a run's assessment.
                if msgspec.json.decode(store.get_metadata("verdict") or "{}").get("is_sound"):
                    good.append(GoodRun(last, "limited", is_partial=bool(whole), is_limited=True))
        purpose = Purpose(fields["target"])
        return replace(history, purpose=purpose, good=tuple(good), has_full_run=True)

    def _write_history(self, history: History, only_if: str) -> bool:
        with contextlib.closing(self.open(0)) as store:
            text = msgspec.json.encode(history).decode()
            return store.set_metadata("history", text, only_if=only_if)

    def write_label(self, label: Label) -> None:
        """Write job.json, so that later commands can find the crawl."""
        if not self.backend.is_durable and (self.path / LABEL).exists():
            return  # a run in memory must not hide the crawl that is stored here
        with replacing(self.path / LABEL) as temporary:
            temporary.touch(mode=0o600)  # a URL in the command may hold a secret by any name
            temporary.write_bytes(msgspec.json.encode(label))
        (self.path / LABEL).chmod(0o600)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other crawls out.

        The system drops the lock when the process dies, however it dies.
        """
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            # SQLite's lock is the one file lock that works alike on every system.
            lock = sqlite3.connect(self.path / "lock", timeout=0.3, isolation_level=None)
        except (OSError, sqlite3.Error) as error:
            raise SkitterError(f"cannot make the job folder {self.path}: {error}") from None
        with contextlib.closing(lock):
            try:
                if not self.backend.is_distributed:
                    lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            except sqlite3.Error as error:
                is_taken = "locked" in str(error)
                problem = "another process is already running it" if is_taken else error
                raise SkitterError(f"cannot use the job {self.path}: {problem}") from None
            yield

    def is_being_run(self, run: int) -> bool:
        """Say whether a node on any machine is at work on the run.

        One command with --fresh, run on ten machines, must start one run and not ten. A killed
        node stays listed, so this waits for a heartbeat or until all the leases have run out.
        """
        if not self.backend.is_distributed:
            return False
        with contextlib.closing(self.open(run)) as store:
            before = now = store.nodes()
            while now:
                if any(status != before.get(node) for node, status in now.items()):
                    return True
                time.sleep(0.1)
                now = store.nodes()
        return False

    def _file(self, run: int) -> Path:
        return self.path / "state" / (f"run-{run}.sqlite" if run else "history.sqlite")

    def _delete(self, run: int) -> None:
        if self.backend.is_distributed:
            with contextlib.closing(self.open(run)) as store:
                store.drop()
        for file in (self.path / "state").glob(f"run-{run}.*"):
            shutil.rmtree(file, ignore_errors=True) if file.is_dir() else file.unlink()


def crawl_name(text: str) -> str:
    """Turn any text into a name for a crawl's folder."""
    return re.sub(r"[^\w.]+", "-", text).strip("-.")[:60] or "crawl"


def from_here(file: Path) -> str:
    """Return a file's path relative to the current folder, as a label stores it."""
    return os.path.relpath(file.resolve())


def read_label(folder: Path) -> Label:
    """Read a crawl's job.json."""
    try:
        return msgspec.json.decode((folder / LABEL).read_bytes(), type=Label)
    except (OSError, msgspec.DecodeError) as error:
        raise SkitterError(f"cannot read {folder / LABEL}: {error}") from None
