"""The Redis back end: it packs each call for the Lua scripts, where the work is done."""

import contextlib
import functools
import itertools
import math
import operator
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from msgspec import msgpack

from model.errors import RolledBackError, SkitterError
from model.job import MAX_PRIORITY, Counts, FailureRecord, Job, Outcome, State
from model.reasons import SAME_PAGE
from persist.stores.redis.connection import RedisConnection, Script
from persist.stores.store import FORMAT_VERSION, node_name
from scheduler.job_queue import LEASE, MAX_HOSTS
from scheduler.ticker import slack

ADDING = Path(__file__).with_name("store.lua").read_bytes()
WORKING = Path(__file__).with_name("work.lua").read_bytes()
# In the order in which the scripts name them, after the node's own key.
ADDING_KEYS = "counts waiting lanes delayed parked seen expiring skipped"
WORKING_KEYS = "running records memos failed notes versions nodes statuses tickers seats"
CHUNK = 200
REPLY_SECONDS = 900  # for which the scripts keep a node's last answer
_SHARED = operator.attrgetter("host", "priority", "delay", "parked", "refusal", "repeat")
_ALIAS, _VARIANT = operator.attrgetter("alias"), operator.attrgetter("variant")


class RedisStore:
    """See the Backlog and Store protocols for what each method promises."""

    shared = True

    def __init__(
        self, url: str, name: str, dedupe_for: float | None = None, node: str = ""
    ) -> None:
        self.node = node or node_name()
        self._link = RedisConnection(url)
        self._prefix = f"skitter:{{{name}}}:"  # the braces keep a store's keys in one cluster slot
        self._adding = self._script(ADDING, ADDING_KEYS)
        self._working = self._script(ADDING + WORKING, f"{ADDING_KEYS} {WORKING_KEYS}")
        self._dedupe_for = dedupe_for
        self._serial = itertools.count()
        self._is_enrolled = False
        self._last_write: tuple[int, float] | None = None  # its serial number, and its time
        self._rollback: RolledBackError | None = None

    def _script(self, source: bytes, keys: str) -> Script:
        names = f"reply:{self.node}", *keys.split()
        return Script(source + b"return run()", [self._prefix + name for name in names])

    def _run(self, op: str, *args: Any, writes: bool = False, grows: bool = False) -> Any:
        """A write has a serial number, by which the script knows it if it is sent twice."""
        with self._link.lock:
            serial = (writes or grows) and f"{next(self._serial)} "
            call = op, self.node, serial, grows, self._expectation(op), FORMAT_VERSION, LEASE, *args
            script = self._adding if op == "add" else self._working
            try:
                answer = self._link.ask(script, msgpack.encode(call))
            except RolledBackError as error:
                self._rollback = error
                raise
            if serial:
                self._last_write = None if op == "drop" else (int(serial), time.monotonic())
        return msgpack.decode(answer)

    def _expectation(self, op: str) -> int | bool:
        """The serial number of a write that a crawl's store must still have, or False for none.

        -1 asks only that the store exists, since Redis forgets a node that has long been silent.
        """
        if self._last_write is None or self._dedupe_for is not None:
            return False
        if op == "evict":  # it hands back the jobs that a snapshot says it holds
            return -1
        if self._rollback:  # a thread that ignores errors may have been the first to hear of it
            raise self._rollback
        serial, written_at = self._last_write
        is_recent = time.monotonic() - written_at < REPLY_SECONDS - 60
        return serial if is_recent else -1

    def _read(self, *command: Any) -> Any:
        """Send a plain command. After a lost connection, a script checks for a rollback."""
        with self._link.lock:
            before = self._link.disconnections
            answer = self._link.ask(*command)
            if self._link.disconnections != before or self._rollback:
                self._run("drained")
        return answer

    def add(self, jobs: Sequence[Job]) -> int:
        forgets = self._dedupe_for is not None and all(job.key for job in jobs[:1])
        return int(self._run("add", _pack_jobs(jobs), forgets, grows=True))

    def due_hosts(self) -> list[str]:
        return sorted(self._run("lanes", MAX_HOSTS))

    def claim(self, lane: str, count: int, max_pages: int | None = None) -> list[Job]:
        self._is_enrolled = True
        jobs = []
        for ticket in self._run("claim", lane, count, max_pages or -1, writes=True):
            _, order, attempts, crashes, key, payload = ticket.split("\0")
            jobs.append(
                Job(
                    lane,
                    payload,
                    key,
                    priority=MAX_PRIORITY - int(order[:10]),
                    id=int(order[10:]),
                    attempts=int(attempts),
                    crashes=int(crashes),
                )
            )
        return jobs

    def commit(self, outcomes: Sequence[Outcome], notes: Mapping[str, str]) -> list[Outcome]:
        seconds = self._dedupe_for
        options = SAME_PAGE, seconds is not None and (-1 if seconds == math.inf else seconds)
        rows = list(map(_pack_outcome, outcomes))
        verdicts = self._run("settle", rows, notes, options, writes=True, grows=seconds is None)
        return [
            outcome if verdict == 1 else Outcome(outcome.job, State.SKIPPED, SAME_PAGE)
            for outcome, verdict in zip(outcomes, verdicts, strict=True)
            if verdict
        ]

    def tick(self, lane: str, spacing: float, pause: float = 0.0) -> tuple[bool, float]:
        pace = spacing, pause, slack(spacing)
        granted, wait = self._run("tick", lane, pace, writes=bool(spacing or pause))
        return granted, wait

    def take_slots(self, lane: str, holding: int, limit: int) -> int:
        self._is_enrolled = True
        return int(self._run("seats", lane, holding, limit, writes=True))

    def heartbeat(self, status: str) -> bool:
        self._is_enrolled = True
        return bool(self._run("beat", status, writes=True))

    def release(self, crashed: str | None = None) -> None:
        self._run("evict" if crashed else "release", crashed or "", 1, writes=True)

    def listen(self, on_arrival: Callable[[], None]) -> None:
        self._link.listen(f"{self._prefix}lanes", on_arrival)

    def is_empty(self) -> bool:
        return bool(self._run("drained"))

    def counts(self) -> Counts:
        flat, running = self._run("counts")
        stored = dict(zip(flat[::2], flat[1::2], strict=True)) | {"running": running}
        return Counts(*(int(stored.get(field.name, 0)) for field in fields(Counts)))

    def failures(self) -> Iterator[FailureRecord]:
        for name in ("failed", "skipped"):
            for position, entry in enumerate(self._scan(name, 0)):
                if entry:  # `unskip` leaves an empty one, so that the others keep their positions
                    state, reason, detail, is_gap, payload, *job = entry
                    key = job[2] if job else ""
                    yield FailureRecord(state, reason, detail, is_gap, payload, key, position)

    def records(self, after: int = 0) -> Iterator[tuple[int, str, list[int]]]:
        for position, (body, repeats) in enumerate(self._scan("records", after), after + 1):
            yield position, body, repeats

    def _scan(self, key: str, start: int) -> Iterator[Any]:
        while entries := self._read("LRANGE", self._prefix + key, start, start + CHUNK - 1):
            yield from map(msgpack.decode, entries)
            start += len(entries)

    def unskip(self, skips: Sequence[FailureRecord], jobs: Sequence[Job]) -> None:
        self._run("unskip", [skip.position for skip in skips], _pack_jobs(jobs), grows=True)

    def has_work_outside(self, lanes: Sequence[str]) -> bool:
        return bool(self._run("has_work_outside", dict.fromkeys(lanes, True), writes=True))

    def end_delays(self) -> None:
        self._run("hurry", writes=True)

    def mark_seen(self, keys: Sequence[str]) -> None:
        self._run("mark", keys, grows=True)

    def seen(self, keys: Sequence[str]) -> set[str]:
        if keys and self._dedupe_for is not None:  # only a task's keys expire
            return set(self._run("unexpired", keys))
        answers = self._read("SMISMEMBER", f"{self._prefix}seen", *keys) if keys else ()
        return set(itertools.compress(keys, answers))

    def get_metadata(self, name: str) -> str | None:
        value = self._read("HGET", f"{self._prefix}notes", name)
        return None if value is None else str(value, "utf-8")

    def metadata_since(self, after: int = 0) -> tuple[int, dict[str, str]]:
        version, found = self._run("notes", after)
        return version, dict(found)

    def set_metadata(self, name: str, value: str, *, only_if: str | None = None) -> bool:
        return bool(
            self._run("set_note", name, value, only_if is not None and only_if, writes=True)
        )

    def nodes(self) -> dict[str, str]:
        return dict(self._run("nodes"))

    def requeue_failed(self) -> int:
        # Counted first: consumers that are running may add the same jobs to the list again.
        failed, forgets = self.counts().failed, self._dedupe_for is not None
        chunks = [min(CHUNK, failed - done) for done in range(0, failed, CHUNK)]
        return sum(self._run("revive", size, forgets, writes=True) for size in chunks)

    def drop(self) -> None:
        self._run("drop", self._dedupe_for is not None, writes=True)

    def take_over(self) -> None:
        """Other machines may be at work, so a dead node's jobs wait for its lease to run out."""

    def stop_claiming(self) -> None:
        """Nothing is kept for a node but what it has claimed."""

    def close(self) -> None:
        self._link.is_closing = True  # one try, and no waiting: its lease runs out in any case
        if self._is_enrolled and self._last_write:
            with contextlib.suppress(SkitterError):
                self._run("evict", self.node, 0, writes=True)
        self._link.close()


def store_exists(url: str, name: str) -> bool:
    """Say whether a Redis has a store of this name."""
    with contextlib.closing(RedisConnection(url)) as link:
        return bool(link.ask("EXISTS", f"skitter:{{{name}}}:counts"))


def store_names(url: str) -> list[str]:
    """Return the names of all the stores on a Redis."""
    with contextlib.closing(RedisConnection(url)) as link:
        cursor, keys = b"", set()
        while cursor != b"0":
            cursor, found = link.ask(
                "SCAN", cursor or 0, "MATCH", "skitter:{*}:counts", "COUNT", 1000
            )
            keys.update(found)
    return sorted(key.decode().removeprefix("skitter:{").removesuffix("}:counts") for key in keys)


@functools.lru_cache(maxsize=256)
def _rank(priority: int) -> str:
    return f"{MAX_PRIORITY - priority:010}"


def _pack_jobs(jobs: Sequence[Job]) -> list[Any]:
    """Jobs in a row are mostly alike, and Lua is slow to unpack: say once what they share."""
    runs = []
    for (lane, priority, *rest), group in itertools.groupby(jobs, _SHARED):
        alike = list(group)
        pairs = [part for job in alike for part in (job.key, job.payload)]
        more_keys: list[str] | bool = False
        if any(map(_ALIAS, alike)) or any(map(_VARIANT, alike)):
            more_keys = [part for job in alike for part in (job.variant, job.alias)]
        runs.append((lane, _rank(priority), *rest, pairs, more_keys))
    return runs


def _pack_outcome(o: Outcome) -> tuple[Any, ...]:
    """False stands for "none", since a nil would cut a Lua list short."""
    job, record = o.job, o.record
    return (
        f"{job.id:013}",
        o.state,
        job.key,
        o.is_page,
        o.state in (State.RETRY, State.RETURNED)
        and (o.delay, job.attempts + (o.state is State.RETRY)),
        bool(o.jobs) and _pack_jobs(o.jobs),
        record is not None and (record.key, record.body, record.identities),
        bool(o.reason)
        and (
            o.state,
            o.reason,
            o.detail,
            o.is_gap,
            job.payload,
            job.host,
            _rank(job.priority),
            job.key,
            o.is_page,
        ),
    )
