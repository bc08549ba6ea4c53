"""The Redis back end: it packs each call for the Lua scripts, where the work is done."""

import contextlib
import functools
import itertools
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
from persist.stores.store import FORMAT_VERSION, REQUEUED
from scheduler.job_queue import LEASE, MAX_HOSTS, node_name
from scheduler.ticker import slack

ADD_SCRIPT = Path(__file__).with_name("store.lua").read_bytes()
WORK_SCRIPT = Path(__file__).with_name("work.lua").read_bytes()
# The keys, in the order in which the scripts name them after the node's own. Existing stores fix
# three older names: `lanes` are hosts, `notes` are metadata, and `seats` are slots.
ADD_KEYS = "counts waiting lanes delayed parked seen expiring skipped"
WORK_KEYS = "running records memos failed notes versions nodes statuses tickers seats"
CHUNK = 200
REPLY_SECONDS = 900  # how long the scripts keep a node's last answer
STORED, REPEATED_PAGE = 1, 2  # what the script says of an outcome that it did not drop
_SHARED = operator.attrgetter("host", "priority", "delay", "parked", "skip_reason", "repeat")
_ALIAS, _VARIANT = operator.attrgetter("alias"), operator.attrgetter("variant")


class RedisStore:
    """A store that nodes on several machines share. Its protocols say what each method promises."""

    shared = True

    def __init__(
        self, url: str, name: str, dedupe_for: float | None = None, node: str = ""
    ) -> None:
        self.node = node or node_name()
        self._connection = RedisConnection(url)
        self._prefix = f"skitter:{{{name}}}:"  # the braces keep a store's keys in one cluster slot
        self._add_script = self._script(ADD_SCRIPT, ADD_KEYS)
        self._work_script = self._script(ADD_SCRIPT + WORK_SCRIPT, f"{ADD_KEYS} {WORK_KEYS}")
        self._dedupe_for = dedupe_for
        self._serial = itertools.count()
        self._is_registered = False
        self._last_write: tuple[int, float] | None = None  # its serial number, and its time
        self._rollback: RolledBackError | None = None

    def _script(self, source: bytes, keys: str) -> Script:
        names = f"reply:{self.node}", *keys.split()
        return Script(source + b"return run()", [self._prefix + name for name in names])

    def _run(self, op: str, *args: Any, writes: bool = False, grows: bool = False) -> Any:
        """Run one of the scripts' operations. `grows` marks a write that needs more memory.

        A write has a serial number, by which the script knows it if it is sent twice.
        """
        with self._connection.lock:
            serial = f"{next(self._serial)} " if writes or grows else False
            expected_write = self._expected_write(op)
            call = op, self.node, serial, grows, expected_write, FORMAT_VERSION, LEASE, args
            script = self._add_script if op == "add" else self._work_script
            try:
                answer = self._connection.send(script, msgpack.encode(call))
            except RolledBackError as error:
                self._rollback = error
                raise
            if serial:
                self._last_write = None if op == "drop" else (int(serial), time.monotonic())
        return msgpack.decode(answer)

    def _expected_write(self, op: str) -> int | bool:
        """Return the serial number of a write that a crawl's store must still have, or False.

        The script compares it with its own record, to notice a restart from an older snapshot. -1
        asks only that the store exists, since Redis forgets a node that has long been silent.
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
        with self._connection.lock:
            before = self._connection.disconnections
            answer = self._connection.send(*command)
            if self._connection.disconnections != before or self._rollback:
                self._run("is_empty")
        return answer

    # The JobQueue protocol.

    def add(self, jobs: Sequence[Job]) -> int:
        # Only a task queue whose jobs have keys needs to delete the expired ones first.
        expires_keys = self._dedupe_for is not None and any(job.key for job in jobs[:1])
        return int(self._run("add", _pack_jobs(jobs), expires_keys, grows=True))

    def due_hosts(self) -> list[str]:
        return sorted(self._run("due_hosts", MAX_HOSTS))

    def claim(self, host: str, count: int, max_pages: int | None = None) -> list[Job]:
        self._is_registered = True
        jobs = []
        page_limit = -1 if max_pages is None else max_pages
        for entry in self._run("claim", host, count, page_limit, writes=True):
            _, order, attempts, crashes, key, payload = entry.split("\0")
            priority = MAX_PRIORITY - int(order[:10])
            job_id, tries, crashed = int(order[10:]), int(attempts), int(crashes)
            job = Job(host, payload, key, priority, id=job_id, attempts=tries, crashes=crashed)
            jobs.append(job)
        return jobs

    def commit(self, outcomes: Sequence[Outcome], metadata: Mapping[str, str]) -> list[Outcome]:
        is_crawl = self._dedupe_for is None
        expiry = False if is_crawl else self._dedupe_for
        rows = list(map(_pack_outcome, outcomes))
        answers = self._run(
            "commit", rows, metadata, SAME_PAGE, expiry, writes=True, grows=is_crawl
        )
        kept = []
        for outcome, answer in zip(outcomes, answers, strict=True):
            if answer == STORED:
                kept.append(outcome)
            elif answer == REPEATED_PAGE:
                kept.append(Outcome(outcome.job, State.SKIPPED, SAME_PAGE))
        return kept

    def listen(self, on_arrival: Callable[[], None]) -> None:
        self._connection.listen(f"{self._prefix}lanes", on_arrival)

    # The RateLimiter and Leases protocols.

    def tick(self, host: str, spacing: float, pause: float = 0.0) -> tuple[bool, float]:
        writes = bool(spacing or pause)
        granted, wait = self._run("tick", host, spacing, pause, slack(spacing), writes=writes)
        return granted, wait

    def take_slots(self, host: str, holding: int, limit: int) -> int:
        self._is_registered = True
        return int(self._run("take_slots", host, holding, limit, writes=True))

    def heartbeat(self, status: str) -> bool:
        self._is_registered = True
        return bool(self._run("heartbeat", status, writes=True))

    def release(self, crashed: str | None = None) -> None:
        if crashed:
            self._run("evict", crashed, 1, writes=True)
        else:
            self._run("release", writes=True)

    # The other protocols.

    def is_empty(self) -> bool:
        return bool(self._run("is_empty"))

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

    def record_at(self, position: int) -> str:
        body, _ = msgpack.decode(self._read("LINDEX", f"{self._prefix}records", position - 1))
        return str(body)

    def rewrite_records(self, bodies: Mapping[int, str]) -> None:
        self._run("rewrite_records", list(bodies.items()), writes=True)

    def take_back_items(self, position: int, body: str, identities: Sequence[str]) -> None:
        self._run("take_back_items", position, body, identities, writes=True)

    def _scan(self, key: str, start: int) -> Iterator[Any]:
        while entries := self._read("LRANGE", self._prefix + key, start, start + CHUNK - 1):
            yield from map(msgpack.decode, entries)
            start += len(entries)

    def unskip(self, skips: Sequence[FailureRecord], jobs: Sequence[Job]) -> None:
        self._run("unskip", [skip.position for skip in skips], _pack_jobs(jobs), grows=True)

    def has_work_outside(self, hosts: Sequence[str]) -> bool:
        return bool(self._run("has_work_outside", dict.fromkeys(hosts, True), writes=True))

    def end_delays(self) -> None:
        self._run("end_delays", writes=True)

    def mark_seen(self, keys: Sequence[str]) -> None:
        self._run("mark_seen", keys, grows=True)

    def seen(self, keys: Sequence[str]) -> set[str]:
        if keys and self._dedupe_for is not None:  # only a task's keys expire
            return set(self._run("unexpired", keys))
        answers = self._read("SMISMEMBER", f"{self._prefix}seen", *keys) if keys else ()
        return set(itertools.compress(keys, answers))

    def get_metadata(self, name: str) -> str | None:
        value = self._read("HGET", f"{self._prefix}notes", name)
        return None if value is None else str(value, "utf-8")

    def metadata_since(self, after: int = 0) -> tuple[int, dict[str, str]]:
        version, found = self._run("metadata_since", after)
        return version, dict(found)

    def set_metadata(self, name: str, value: str, *, only_if: str | None = None) -> bool:
        expected = False if only_if is None else only_if
        return bool(self._run("set_metadata", name, value, expected, writes=True))

    def nodes(self) -> dict[str, str]:
        return dict(self._run("nodes"))

    def requeue_failed(self) -> int:
        # Counted first: consumers that are running may add the same jobs to the list again.
        failed = self.counts().failed
        expires_keys = self._dedupe_for is not None
        chunks = [min(CHUNK, failed - done) for done in range(0, failed, CHUNK)]
        return sum(self._run("requeue_failed", size, expires_keys, writes=True) for size in chunks)

    def drop(self) -> None:
        self._run("drop", self._dedupe_for is not None, writes=True)

    def take_over(self) -> None:
        """Other machines may be at work, so a dead node's jobs wait for its lease to run out."""

    def stop_claiming(self) -> None:
        """Do nothing, since this back end reserves no jobs beyond those that were claimed."""

    def close(self) -> None:
        self._connection.stop_waiting()  # if the server is down, this node's lease runs out anyway
        if self._is_registered and self._last_write:
            with contextlib.suppress(SkitterError):
                self._run("evict", self.node, 0, writes=True)
        self._connection.close()


def store_exists(url: str, name: str) -> bool:
    """Say whether a Redis has a store of this name."""
    with contextlib.closing(RedisConnection(url)) as connection:
        return bool(connection.send("EXISTS", f"skitter:{{{name}}}:counts"))


def store_names(url: str) -> list[str]:
    """Return the names of all the stores on a Redis."""
    with contextlib.closing(RedisConnection(url)) as connection:
        cursor, keys = b"0", set()
        while True:
            cursor, found = connection.send(
                "SCAN", cursor, "MATCH", "skitter:{*}:counts", "COUNT", 1000
            )
            keys.update(found)
            if cursor == b"0":
                break
    return sorted(key.decode().removeprefix("skitter:{").removesuffix("}:counts") for key in keys)


@functools.lru_cache(maxsize=256)
def _rank(priority: int) -> str:
    """Write a priority as text that sorts the highest first."""
    return f"{MAX_PRIORITY - priority:010}"


def _pack_jobs(jobs: Sequence[Job]) -> list[Any]:
    """Group neighbouring jobs that are alike, and say once what they share: Lua unpacks slowly."""
    groups = []
    for (host, priority, *rest), group in itertools.groupby(jobs, _SHARED):
        alike = list(group)
        pairs = [part for job in alike for part in (job.key, job.payload)]
        more_keys: list[str] | bool = False
        if any(map(_ALIAS, alike)) or any(map(_VARIANT, alike)):
            more_keys = [part for job in alike for part in (job.variant, job.alias)]
        groups.append((host, _rank(priority), *rest, pairs, more_keys))
    return groups


def _pack_outcome(o: Outcome) -> tuple[object, ...]:
    """Lay out an outcome for `op.commit`. A missing part is False, as nil cuts a Lua list short."""
    job = o.job
    requeue: object = False
    failure: object = False
    if o.state in REQUEUED:
        requeue = o.delay, job.attempts + (1 if o.state is State.RETRY else 0)
    if o.reason:
        stored_job = job.payload, job.host, _rank(job.priority), job.key
        failure = o.state, o.reason, o.detail, o.is_gap, *stored_job, o.is_page
    jobs = _pack_jobs(o.jobs) if o.jobs else False
    record = (o.record.key, o.record.body, o.record.identities) if o.record else False
    return f"{job.id:013}", o.state, job.key, o.is_page, requeue, jobs, record, failure
