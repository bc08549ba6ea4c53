"""The job folder, and the history of its runs. Each run has a store of its own."""

import contextlib
import os
import re
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from model.atomic import replacing
from model.errors import SkitterError, UsageError
from model.text import redact
from scheduler.backlog import REDIS_SCHEMES, Store, open_store

HOME = Path("crawls")
LABEL = "job.json"


@dataclass(frozen=True)
class History:
    current: int = 0
    state: str = "none"  # of the current run: unfinished, failed, finished or good
    previous: int = 0  # the last finished run before the current one
    baseline: int = 0  # the last good run before the current one
    target: str = ""

    def next_run(self, target: str) -> "History":
        if target != self.target:
            return History(self.current + 1, "unfinished", target=target)
        return History(self.current + 1, "unfinished", self.last_finished, self.last_good, target)

    @property
    def last_finished(self) -> int:
        return self.current if self.state in ("finished", "good") else self.previous

    @property
    def last_good(self) -> int:
        return self.current if self.state == "good" else self.baseline


@dataclass(frozen=True)
class Label:
    """job.json: what `status` and `retry` need to find the job again. It holds no secret."""

    name: str
    queue: str
    command: list[str] | None = None
    site: str = ""  # its file


class JobFolder:
    def __init__(self, name: str, queue: str = "sqlite", path: Path | None = None) -> None:
        self.name = os.path.normpath(name).replace(os.sep, "/")
        self._path, self._began_in = path or Path(name), os.getcwd()
        self.queue = queue
        self.is_fleet = queue.startswith(REDIS_SCHEMES)

    @property
    def path(self) -> Path:
        return self.anchored(self._path)

    def anchored(self, path: Path) -> Path:
        """The place that a relative path named at first, should the current folder have changed."""
        with contextlib.suppress(FileNotFoundError):  # it has been deleted since
            if os.getcwd() == self._began_in:
                return path
        return self._began_in / path

    @classmethod
    def find(cls, given: str | None, queue: str | None = None) -> "JobFolder":
        """An existing job, by its folder, its site's file, or its name under crawls/."""
        folder = cls._locate(given, queue)
        if not folder.history().current:
            raise UsageError(f"there is no job or queue {folder.name} on {redact(folder.queue)}")
        return folder

    @classmethod
    def _locate(cls, given: str | None, queue: str | None) -> "JobFolder":
        if given is None:
            candidates = local_jobs()
        else:
            exact = [path for path in (Path(given), HOME / given) if (path / LABEL).is_file()]
            candidates = exact[:1] or _jobs_of(given)
        if len(candidates) > 1:
            raise UsageError(f"which job? {', '.join(str(path) for path in sorted(candidates))}")
        if not candidates and given and queue and queue.startswith(REDIS_SCHEMES):
            return cls(given, queue)
        if not candidates:
            raise UsageError(
                f"there is no job {f'at {given}, nor ' * bool(given)}under {HOME}/ or queues/ "
                "here. "
                "For one on Redis or Kafka, add --queue URL."
            )
        label = read_label(candidates[0])
        if not queue and "***" in label.queue:
            raise UsageError(f"this job is on {label.queue}. Give that URL in full with --queue.")
        if (queue or label.queue) == "memory":
            raise UsageError(f"{candidates[0]} ran with --queue memory, so it kept no state")
        return cls(label.name, queue or label.queue, candidates[0])

    def open(self, run: int, *, shared: bool = False, node: str = "") -> Store:
        """A run's store. Run 0 holds only the history."""
        return open_store(
            self.queue, self._file(run), f"crawl:{self.name}:{run}", shared=shared, node=node
        )

    def live_nodes(self, store: Store) -> dict[str, str]:
        """A killed node stays listed until its lease runs out, but its lock goes at once."""
        if self.is_fleet:
            return store.nodes()
        with contextlib.closing(sqlite3.connect(self.path / "lock", timeout=0)) as lock:
            try:
                lock.execute("PRAGMA user_version")
            except sqlite3.OperationalError:
                return store.nodes()
        return {}

    def search_index(self, run: int) -> Path:
        return self._file(run).with_suffix(".search")

    def history(self) -> History:
        with contextlib.closing(self.open(0)) as book:
            return msgspec.json.decode(book.note("history") or "{}", type=History)

    def begin(self, target: str, *, fresh: bool) -> tuple[History, bool]:
        """Resume the unfinished run, or start the next. Say whether it was resumed."""
        target = "" if self.is_fleet else target  # nodes with different targets may share a job
        while True:
            old = self.history()
            if old.state == "unfinished" and (not fresh or self._has_live_nodes(old.current)):
                if old.target != target:
                    raise UsageError(
                        f"{self.path} holds an unfinished crawl of something else. "
                        "Give another --job, or abandon that crawl with --fresh."
                    )
                return old, True
            new = old.next_run(target)
            if self.rewrite(old, new):  # another node may get there first
                kept = {0, new.previous, new.baseline}
                for run in {old.current, old.previous, old.baseline} - kept:
                    self._delete(run)
                return new, False

    def set_state(self, run: int, state: str) -> None:
        while (old := self.history()).current == run:
            if self.rewrite(old, replace(old, state=state)):
                return

    def rewrite(self, old: History, new: History) -> bool:
        was = msgspec.json.encode(old).decode() if old.current else ""
        with contextlib.closing(self.open(0)) as book:
            return book.set_note("history", msgspec.json.encode(new).decode(), only_if=was)

    def write_label(self, command: list[str] | None, site: Path | None) -> None:
        if self.queue == "memory" and (self.path / LABEL).exists():
            return  # a run in memory must not hide the job that is stored here
        label = Label(self.name, redact(self.queue), command, _from_here(site) if site else "")
        with replacing(self.path / LABEL) as temporary:
            temporary.write_bytes(msgspec.json.encode(label))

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
                if not self.is_fleet:
                    lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            except sqlite3.Error as error:
                problem = (
                    "another process is already running it" if "locked" in str(error) else error
                )
                raise SkitterError(f"cannot use the job {self.path}: {problem}") from None
            yield

    def _has_live_nodes(self, run: int) -> bool:
        """So that one command with --fresh, run on ten machines, starts one run and not ten."""
        if not self.is_fleet:
            return False
        with contextlib.closing(self.open(run)) as store:
            for _ in range(2):
                before = store.nodes()
                time.sleep(1.5)
                if any(status != before.get(node) for node, status in store.nodes().items()):
                    return True
        return False

    def _file(self, run: int) -> Path:
        return self.path / "state" / (f"run-{run}.sqlite" if run else "history.sqlite")

    def _delete(self, run: int) -> None:
        if self.is_fleet:
            with contextlib.closing(self.open(run)) as store:
                store.drop()
        for file in (self.path / "state").glob(f"run-{run}.*"):
            file.unlink()


def job_name(text: str) -> str:
    return re.sub(r"[^\w.]+", "-", text).strip("-.")[:60] or "crawl"


def _jobs_of(site: str) -> list[Path]:
    file = Path(site)
    labels = HOME.glob(f"{job_name(file.stem)}-{'?' * 8}/{LABEL}")
    named = sorted(label.parent for label in labels)
    if not ((file.suffix == ".py" and file.is_file()) or len(file.parts) > 1):
        return named
    # Files of one name may stand in several folders.
    wanted = _from_here(file)
    own = [job for job in named if _site_of(job) in (wanted, "")]
    return own or [job for job in local_jobs() if _site_of(job) == wanted]


def _site_of(job: Path) -> str:
    with contextlib.suppress(SkitterError):
        return read_label(job).site
    return ""


def _from_here(file: Path) -> str:
    return os.path.relpath(file.resolve())


def local_jobs() -> list[Path]:
    """The jobs under crawls/, and any others one or two folders below here."""
    labels = [*Path().glob(f"*/*/{LABEL}"), *Path().glob(f"*/{LABEL}")]
    return sorted(
        label.parent
        for label in labels
        if (label.parent / "lock").exists() and label.parent.name != "replay"
    )


def jobs_among(stores: list[str]) -> list[str]:
    """The names of the jobs that have these stores. Each has a run 0, for its history."""
    return [found[1] for name in stores if (found := re.fullmatch("crawl:(.*):0", name))]


def read_label(folder: Path) -> Label:
    try:
        return msgspec.json.decode((folder / LABEL).read_bytes(), type=Label)
    except (OSError, msgspec.DecodeError) as error:
        raise SkitterError(f"cannot read {folder / LABEL}: {error}") from None
