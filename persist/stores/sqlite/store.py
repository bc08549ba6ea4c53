"""The SQLite back end. The memory back end is the same code on an in-memory database."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from model.job import Counts, FailureRecord, Job, Outcome, State
from model.reasons import SAME_PAGE
from persist.stores.sqlite.database import Database, as_json
from persist.stores.sqlite.node import SqliteNode
from persist.stores.store import MERGED
from scheduler.job_queue import MAX_HOSTS

SCHEMA = """
-- Unfinished jobs only. The state is waiting, delayed, parked or running.
CREATE TABLE IF NOT EXISTS jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, state TEXT, lane TEXT, priority INT, due REAL,
    key TEXT, payload TEXT, attempts INT DEFAULT 0, crashes INT DEFAULT 0, node TEXT);
CREATE INDEX IF NOT EXISTS jobs_in_order ON jobs (state, lane, priority DESC, id);
CREATE INDEX IF NOT EXISTS jobs_by_due ON jobs (due) WHERE state = 'delayed';
-- Keys of jobs, of records and of items.
CREATE TABLE IF NOT EXISTS seen (key TEXT PRIMARY KEY, expires REAL) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS seen_by_expiry ON seen (expires) WHERE expires IS NOT NULL;
CREATE TABLE IF NOT EXISTS records (id INTEGER PRIMARY KEY, key TEXT, repeats TEXT, body TEXT);
CREATE TABLE IF NOT EXISTS setbacks (
    id INTEGER PRIMARY KEY, state TEXT, reason TEXT, detail TEXT, is_gap INT, payload TEXT,
    lane TEXT, priority INT, key TEXT, is_page INT);
CREATE TABLE IF NOT EXISTS counts (name TEXT PRIMARY KEY, n INT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS notes (
    version INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, value TEXT);
CREATE TABLE IF NOT EXISTS nodes (node TEXT PRIMARY KEY, expires REAL, status TEXT);
CREATE TABLE IF NOT EXISTS tickers (lane TEXT PRIMARY KEY, last REAL, paused_until REAL);
CREATE TABLE IF NOT EXISTS seats (lane TEXT, node TEXT, held INT, PRIMARY KEY (lane, node));
"""
IN_LIST = "IN (SELECT value FROM json_each(?))"
DELAYED_AND_DUE = "jobs INDEXED BY jobs_by_due {} WHERE state = 'delayed' AND due <= ?"


class SqliteStore(SqliteNode):
    """See the Backlog and Store protocols for what each method promises."""

    def __init__(
        self, path: Path | None, shared: bool, dedupe_for: float | None = None, node: str = ""
    ) -> None:
        super().__init__(Database(path, SCHEMA), shared, node)
        self._dedupe_for = dedupe_for
        self._on_arrival: Callable[[], None] = lambda: None

    def expire_keys_after(self, seconds: float) -> None:
        """Change how long the key of a task that succeeds is remembered."""
        self._dedupe_for = seconds

    # The way of a job: add, claim, settle.

    def add(self, jobs: Sequence[Job]) -> int:
        with self._db.transaction():
            if self._dedupe_for is not None:
                self._db.run("DELETE FROM seen WHERE expires <= ?", self._clock.now())
            if jobs and jobs[0].delay:
                self._keep_time()
            counts = self._add(jobs)
            self._count(counts)
        self._on_arrival()
        return counts["discovered"]

    def due_hosts(self) -> list[str]:
        db, now = self._db, self._clock.now()
        next_level = """EXISTS (SELECT 1 FROM jobs WHERE state = 'parked') AND NOT EXISTS
            (SELECT 1 FROM jobs WHERE state IN ('waiting', 'delayed', 'running'))"""
        if db.value(
            f"SELECT EXISTS (SELECT 1 FROM {DELAYED_AND_DUE.format('')}) OR {next_level}", now
        ):
            with db.transaction():
                db.run("UPDATE " + DELAYED_AND_DUE.format("SET state = 'waiting'"), now)
                if db.value(f"SELECT {next_level}"):
                    db.run("UPDATE jobs SET state = 'waiting' WHERE state = 'parked'")
        # Hop from each lane to the next in the index, however many jobs lie between.
        return db.select(
            "lane",
            f"""WITH RECURSIVE hop(lane) AS (
                SELECT '' UNION ALL
                SELECT (SELECT min(lane) FROM jobs WHERE state = 'waiting' AND lane > hop.lane)
                FROM hop WHERE lane IS NOT NULL LIMIT {MAX_HOSTS + 1})
            SELECT lane FROM hop WHERE lane != ''""",
        )

    def claim(self, lane: str, count: int, max_pages: int | None = None) -> list[Job]:
        with self._db.transaction():
            if max_pages is not None:
                counts = self.counts()
                count = max(min(count, max_pages - counts.pages - counts.running), 0)
            rows = self._db.select(
                "json_array(payload, key, priority, id, attempts, crashes)",
                """SELECT * FROM jobs WHERE state = 'waiting' AND lane = ?
                ORDER BY priority DESC, id LIMIT ?""",
                lane,
                count,
            )
            if rows:
                lease = f"UPDATE jobs SET state = 'running', node = ? WHERE id {IN_LIST}"
                self._db.run(lease, self.node, as_json([row[3] for row in rows]))
                self._enrol()
        return [
            Job(lane, payload, key, priority, id=number, attempts=attempts, crashes=crashes)
            for payload, key, priority, number, attempts, crashes in rows
        ]

    def commit(self, outcomes: Sequence[Outcome], notes: Mapping[str, str]) -> list[Outcome]:
        db = self._db
        with db.transaction():
            # Only what is still leased to this node counts.
            by_id = {outcome.job.id: outcome for outcome in outcomes}
            leased = f"SELECT id FROM jobs WHERE id {IN_LIST} AND node = ?"
            mine = set(db.select("id", leased, as_json(list(by_id)), self.node))
            kept = [outcome for number, outcome in by_id.items() if number in mine]
            # Store the items, queue the links, and then end or requeue each job.
            kept, items = self._keep_records(kept)
            counts = self._add([job for outcome in kept for job in outcome.jobs])
            counts["items"] = items
            ended = []
            for outcome in kept:
                if outcome.state in (State.RETRY, State.RETURNED):
                    self._requeue(outcome)
                else:
                    ended.append(outcome)
                    counts[outcome.state] += 1
                    counts["pages"] += outcome.is_page
                    counts["gaps"] += outcome.is_gap
            db.insert("REPLACE INTO notes (name, value)", list(notes.items()))
            db.run(f"DELETE FROM jobs WHERE id {IN_LIST}", as_json([o.job.id for o in ended]))
            self._log([outcome for outcome in ended if outcome.reason])
            if self._dedupe_for is not None:
                self._expire_keys(ended, self._dedupe_for)
            self._count(counts)
        return kept

    def _add(self, jobs: Sequence[Job]) -> Counter[str]:
        jobs, merged = self._drop_repeats(jobs)
        if merged and not self.counts().merged:
            example = None, MERGED, "", "", False, merged[0].payload, "", 0, "", False
            self._db.insert("INSERT INTO setbacks", [example])
        now = self._clock.now()
        self._db.insert(
            "INSERT INTO jobs (state, lane, priority, due, key, payload)",
            [
                (_state(job), job.host, job.priority, now + job.delay, job.key, job.payload)
                for job in jobs
                if not job.refusal
            ],
        )
        refused = [Outcome(job, State.SKIPPED, job.refusal) for job in jobs if job.refusal]
        self._log(refused)
        return Counter(discovered=len(jobs), skipped=len(refused), merged=len(merged))

    def _drop_repeats(self, jobs: Sequence[Job]) -> tuple[list[Job], list[Job]]:
        """Return the jobs to queue, and those that are dropped although their variant is new."""
        asked = {key for job in jobs for key in (job.key, job.variant) if key}
        seen = self._stored_keys(list(asked)) if asked else set()
        queued, merged, added = [], [], []
        for job in jobs:
            if job.key in seen:
                if not job.variant or job.variant in seen:
                    continue
                if not job.repeat:
                    merged.append(job)
                    continue
                job = replace(job, key=job.variant)
            queued.append(job)
            keys = [key for key in (job.key, job.variant, job.alias) if key]
            seen.update(keys)
            added += keys
        self._remember(added)
        return queued, merged

    def _stored_keys(self, keys: list[str]) -> set[str]:
        query = f"SELECT key FROM seen WHERE key {IN_LIST}"
        return set(self._db.select("key", query, as_json(keys)))

    def _remember(self, keys: list[str]) -> None:
        if keys:
            insert = "INSERT OR IGNORE INTO seen (key) SELECT value FROM json_each(?)"
            self._db.run(insert, as_json(keys))

    def _keep_records(self, outcomes: list[Outcome]) -> tuple[list[Outcome], int]:
        """Store each page once, however many URLs lead to it, and each identified item once."""
        new = self._first_sight([o.record.key if o.record else "" for o in outcomes])
        outcomes = [
            outcome if is_new else Outcome(outcome.job, State.SKIPPED, SAME_PAGE)
            for outcome, is_new in zip(outcomes, new, strict=True)
        ]
        records = [outcome.record for outcome in outcomes if outcome.record]
        new = self._first_sight([name for record in records for name in record.identities])
        verdicts = iter(new)
        rows = []
        for record in records:
            repeats = [index for index in range(len(record.identities)) if not next(verdicts)]
            rows.append((record.key, as_json(repeats) if repeats else "", record.body))
        self._db.insert("INSERT INTO records (key, repeats, body)", rows)
        return outcomes, sum(new)

    def _first_sight(self, keys: list[str]) -> list[bool]:
        """Add the keys to the seen set, and say of each whether it was new. "" always is."""
        wanted = [key for key in dict.fromkeys(keys) if key]
        if not wanted:
            return [True] * len(keys)
        fresh = set(wanted) - self._stored_keys(wanted)
        self._remember(wanted)
        verdicts = []
        for key in keys:
            verdicts.append(not key or key in fresh)
            fresh.discard(key)
        return verdicts

    def _requeue(self, outcome: Outcome) -> None:
        self._db.run(
            "UPDATE jobs SET state = ?, due = ?, attempts = ?, node = NULL WHERE id = ?",
            "delayed" if outcome.delay else "waiting",
            self._clock.now() + outcome.delay,
            outcome.job.attempts + (outcome.state is State.RETRY),
            outcome.job.id,
        )

    def _log(self, outcomes: list[Outcome]) -> None:
        rows = []
        for o in outcomes:
            job = o.job.payload, o.job.host, o.job.priority, o.job.key
            rows.append((None, str(o.state), o.reason, o.detail, o.is_gap, *job, o.is_page))
        self._db.insert("INSERT INTO setbacks", rows)

    def _expire_keys(self, ended: list[Outcome], seconds: float) -> None:
        if failed := [o.job.key for o in ended if o.job.key and o.state is not State.DONE]:
            self._db.run(f"DELETE FROM seen WHERE key {IN_LIST}", as_json(failed))
        if seconds < math.inf:
            keys = as_json([outcome.job.key for outcome in ended])
            self._db.run(
                f"UPDATE seen SET expires = ? WHERE key {IN_LIST}",
                self._clock.now() + seconds,
                keys,
            )

    def _count(self, changes: Counter[str]) -> None:
        rows = [(str(name), change) for name, change in changes.items() if change]
        self._db.insert("INSERT INTO counts", rows, "ON CONFLICT DO UPDATE SET n = n + excluded.n")

    def listen(self, on_arrival: Callable[[], None]) -> None:
        self._on_arrival = on_arrival

    # Reading and upkeep.

    def is_empty(self) -> bool:
        return not self._db.value("SELECT EXISTS (SELECT 1 FROM jobs)")

    def counts(self) -> Counts:
        query = """SELECT name, n FROM counts
            UNION ALL SELECT 'running', count() FROM jobs WHERE state = 'running'"""
        return Counts(**dict(self._db.select("json_array(name, n)", query)))

    def failures(self) -> Iterator[FailureRecord]:
        for row in self._scan("state, reason, detail, is_gap, payload, key", "setbacks", 0):
            position, state, reason, detail, is_gap, payload, key = row
            yield FailureRecord(state, reason, detail, bool(is_gap), payload, key, position)

    def records(self, after: int = 0) -> Iterator[tuple[int, str, list[int]]]:
        for position, body, repeats in self._scan("body, repeats", "records", after):
            yield position, body, msgspec.json.decode(repeats) if repeats else []

    def _scan(self, columns: str, table: str, after: int) -> Iterator[Any]:
        query = f"SELECT id, {columns} FROM {table} WHERE id > ? ORDER BY id LIMIT 100"
        while rows := self._db.rows(query, after):
            yield from rows
            after = rows[-1][0]

    def unskip(self, skips: Sequence[FailureRecord], jobs: Sequence[Job]) -> None:
        db, positions = self._db, as_json([skip.position for skip in skips])
        chosen = f"FROM setbacks WHERE state = 'skipped' AND id {IN_LIST}"
        with db.transaction():
            db.run(f"DELETE FROM seen WHERE key IN (SELECT key {chosen})", positions)
            forgotten = db.run(f"DELETE {chosen}", positions)
            counts = self._add(jobs)
            counts.subtract({"discovered": forgotten, "skipped": forgotten})
            self._count(counts)

    def has_work_outside(self, lanes: Sequence[str]) -> bool:
        db, elsewhere = self._db, f"lane NOT {IN_LIST}"
        queued = f"SELECT 1 FROM jobs WHERE state IN ('waiting', 'delayed') AND {elsewhere} LIMIT 1"
        unpark = f"UPDATE jobs SET state = 'waiting' WHERE state = 'parked' AND {elsewhere}"
        with db.transaction():
            return bool(db.value(queued, as_json(lanes)) or db.run(unpark, as_json(lanes)))

    def end_delays(self) -> None:
        with self._db.transaction():
            self._db.run("UPDATE jobs SET state = 'waiting' WHERE state = 'delayed'")

    def mark_seen(self, keys: Sequence[str]) -> None:
        with self._db.transaction():
            self._remember(list(keys))

    def seen(self, keys: Sequence[str]) -> set[str]:
        query = f"SELECT key FROM seen WHERE key {IN_LIST} AND (expires IS NULL OR expires > ?)"
        return set(self._db.select("key", query, as_json(keys), self._clock.now()))

    def metadata_since(self, after: int = 0) -> tuple[int, dict[str, str]]:
        rows = self._db.rows("SELECT * FROM notes WHERE version > ? ORDER BY version", after)
        return rows[-1][0] if rows else after, {name: value for _, name, value in rows}

    def set_metadata(self, name: str, value: str, *, only_if: str | None = None) -> bool:
        with self._db.transaction():
            if only_if is not None and (self.get_metadata(name) or "") != only_if:
                return False
            self._db.insert("REPLACE INTO notes (name, value)", [(name, value)])
        return True

    def requeue_failed(self) -> int:
        db, failed = self._db, "FROM setbacks WHERE state = 'failed'"
        with db.transaction():
            [(count, gaps, pages)] = db.rows(f"SELECT count(), sum(is_gap), sum(is_page) {failed}")
            if self._dedupe_for is not None:
                # A failed task gave up its key, and may have been published again since.
                db.run(f"""DELETE {failed} AND key != '' AND (key IN (SELECT key FROM seen)
                    OR id NOT IN (SELECT min(id) {failed} GROUP BY key))""")
                db.run(f"INSERT INTO seen (key) SELECT key {failed} AND key != ''")
            revived = db.run(f"""INSERT INTO jobs (state, lane, priority, key, payload)
                SELECT 'waiting', lane, priority, key, payload {failed}""")
            db.run(f"DELETE {failed}")
            lost = Counter(
                failed=count, gaps=gaps or 0, pages=pages or 0, discovered=count - revived
            )
            self._count(Counter({name: -number for name, number in lost.items()}))
        return revived

    def drop(self) -> None:
        with self._db.transaction():
            for table in ("jobs", "seen", "records", "setbacks", "counts", "notes", "tickers"):
                self._db.run(f"DELETE FROM {table}")


def _state(job: Job) -> str:
    return "parked" if job.parked else "delayed" if job.delay else "waiting"
