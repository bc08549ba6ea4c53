"""The SQLite back end. The memory back end is the same code on an in-memory database.

Read `add`, `claim` and `commit` first: they are the life of a job. The tables are in schema.py, and
the protocols in scheduler/job_queue.py and persist/stores/store.py say what each method promises.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from model.job import Counts, FailureRecord, Job, Outcome, State
from model.metadata import MAX_ITEMS
from model.reasons import SAME_PAGE
from persist.stores.sqlite.database import IN_LIST, Database, as_json
from persist.stores.sqlite.node import SqliteNode
from persist.stores.sqlite.schema import SCHEMA
from persist.stores.store import MERGED, REQUEUED
from scheduler.job_queue import MAX_HOSTS

# Parked jobs wait until every other job has ended, so that a crawl goes level by level.
ONLY_PARKED_JOBS_LEFT = """EXISTS (SELECT 1 FROM jobs WHERE state = 'parked')
    AND NOT EXISTS (SELECT 1 FROM jobs WHERE state IN ('waiting', 'delayed', 'running'))"""
# This hops from each host to the next in the index, however many jobs lie between them.
WAITING_HOSTS = f"""WITH RECURSIVE hop(host) AS (
        SELECT '' UNION ALL
        SELECT (SELECT min(lane) FROM jobs WHERE state = 'waiting' AND lane > hop.host)
        FROM hop WHERE host IS NOT NULL LIMIT {MAX_HOSTS + 1})
    SELECT host FROM hop WHERE host != ''"""


class SqliteStore(SqliteNode):
    """A job queue, and everything that its jobs produced, in one database."""

    def __init__(
        self, path: Path | None, shared: bool, dedupe_for: float | None = None, node: str = ""
    ) -> None:
        """With no `path` it is in memory. Only a task queue has a `dedupe_for`."""
        super().__init__(Database(path, SCHEMA), shared, node)
        self._dedupe_for = dedupe_for
        self._on_arrival: Callable[[], None] = lambda: None

    # The JobQueue protocol.

    def add(self, jobs: Sequence[Job]) -> int:
        with self._db.transaction():
            if self._dedupe_for is not None:
                self._db.run("DELETE FROM seen WHERE expires <= ?", self._clock.now())
            if jobs and jobs[0].delay:
                self._sync_clock()
            counts = self._add_jobs(jobs)
            self._add_counts(counts)
        self._on_arrival()
        return counts["discovered"]

    def claim(self, host: str, count: int, max_pages: int | None = None) -> list[Job]:
        with self._db.transaction():
            if max_pages is not None:
                counts = self.counts()
                count = max(min(count, max_pages - counts.pages - counts.running), 0)
            rows = self._db.select(
                "json_array(payload, key, priority, id, attempts, crashes)",
                """SELECT * FROM jobs WHERE state = 'waiting' AND lane = ?
                ORDER BY priority DESC, id LIMIT ?""",
                host,
                count,
            )
            jobs = [
                Job(host, payload, key, priority, id=job_id, attempts=attempts, crashes=crashes)
                for payload, key, priority, job_id, attempts, crashes in rows
            ]
            if jobs:
                lease = f"UPDATE jobs SET state = 'running', node = ? WHERE id {IN_LIST}"
                self._db.run(lease, self.node, as_json([job.id for job in jobs]))
                self._register_node()
        return jobs

    def commit(self, outcomes: Sequence[Outcome], metadata: Mapping[str, str]) -> list[Outcome]:
        """Store each page's items, its new requests and its job's end, all in one transaction.

        A kill at any moment leaves all of them or none. With none, the job is still in the queue
        and runs again. So no page is lost, and no page's items are stored twice.
        """
        with self._db.transaction():
            kept = self._skip_repeated_pages(self._still_leased(outcomes))
            counts = self._store_items(kept)
            counts += self._add_jobs([job for outcome in kept for job in outcome.jobs])
            counts += self._end_jobs([outcome for outcome in kept if outcome.state not in REQUEUED])
            self._requeue_jobs([outcome for outcome in kept if outcome.state in REQUEUED])
            self._write_metadata(metadata)
            self._add_counts(counts)
        return kept

    def due_hosts(self) -> list[str]:
        db, now = self._db, self._clock.now()
        delayed, is_due = "jobs INDEXED BY jobs_by_due", "state = 'delayed' AND due <= ?"
        # The scheduler polls this, so it takes the write lock only when a job must change state.
        any_due = f"EXISTS (SELECT 1 FROM {delayed} WHERE {is_due})"
        if db.value(f"SELECT {any_due} OR {ONLY_PARKED_JOBS_LEFT}", now):
            with db.transaction():
                db.run(f"UPDATE {delayed} SET state = 'waiting' WHERE {is_due}", now)
                if db.value(f"SELECT {ONLY_PARKED_JOBS_LEFT}"):
                    db.run("UPDATE jobs SET state = 'waiting' WHERE state = 'parked'")
        return db.select("host", WAITING_HOSTS)

    def listen(self, on_arrival: Callable[[], None]) -> None:
        self._on_arrival = on_arrival

    # The steps of `commit`, in order. Each runs in its caller's transaction, and some return the
    # changes to the counts, so that one statement can store them all.

    def _still_leased(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """Drop the outcomes of jobs that went to another node, which will commit them itself."""
        by_id = {outcome.job.id: outcome for outcome in outcomes}
        query = f"SELECT id FROM jobs WHERE id {IN_LIST} AND node = ?"
        leased = set(self._db.select("id", query, as_json(list(by_id)), self.node))
        return [outcome for job_id, outcome in by_id.items() if job_id in leased]

    def _skip_repeated_pages(self, outcomes: list[Outcome]) -> list[Outcome]:
        """Keep each page once, however many URLs redirect to it."""
        are_new = self._are_new([o.record.key if o.record else "" for o in outcomes])
        return [
            outcome if is_new else Outcome(outcome.job, State.SKIPPED, SAME_PAGE)
            for outcome, is_new in zip(outcomes, are_new, strict=True)
        ]

    def _store_items(self, outcomes: list[Outcome]) -> Counter[str]:
        """Store each page's record, with the indexes of the items that were seen before."""
        records = [outcome.record for outcome in outcomes if outcome.record]
        are_new = self._are_new([identity for record in records for identity in record.identities])
        limit = self.get_metadata(MAX_ITEMS) if any(are_new) else None
        room = int(limit) - self.counts().items if limit else math.inf
        rows, start, stored = [], 0, 0
        for record in records:
            size, repeats = len(record.identities), []
            for index in range(size):
                if not are_new[start + index]:
                    repeats.append(index)
                elif stored < room:
                    stored += 1
                else:
                    repeats.append(~index)
            rows.append((record.key, as_json(repeats) if repeats else "", record.body))
            start += size
        self._db.insert("INSERT INTO records (key, repeats, body)", rows)
        return Counter(items=stored)

    def _add_jobs(self, jobs: Sequence[Job]) -> Counter[str]:
        """Queue the new jobs. One that comes with a skip reason is only recorded as skipped."""
        jobs, merged = self._drop_repeated_jobs(jobs)
        if merged and not self.counts().merged:
            # The summary shows one example of a merged request, so only the first is kept.
            columns = "(state, payload, reason, detail, is_gap, lane, priority, key, is_page)"
            example = f"INSERT INTO setbacks {columns} VALUES (?, ?, '', '', 0, '', 0, '', 0)"
            self._db.run(example, MERGED, merged[0].payload)
        now = self._clock.now()
        rows = [
            (_first_state(job), job.host, job.priority, now + job.delay, job.key, job.payload)
            for job in jobs
            if not job.skip_reason
        ]
        self._db.insert("INSERT INTO jobs (state, lane, priority, due, key, payload)", rows)
        refused = [Outcome(job, State.SKIPPED, job.skip_reason) for job in jobs if job.skip_reason]
        self._record_failures(refused)
        return Counter(discovered=len(jobs), skipped=len(refused), merged=len(merged))

    def _end_jobs(self, outcomes: list[Outcome]) -> Counter[str]:
        """Delete the jobs that are done, failed or skipped, and record any reason."""
        self._db.run(f"DELETE FROM jobs WHERE id {IN_LIST}", as_json([o.job.id for o in outcomes]))
        self._record_failures([outcome for outcome in outcomes if outcome.reason])
        if self._dedupe_for is not None:
            self._expire_keys(outcomes, self._dedupe_for)
        counts = Counter(str(outcome.state) for outcome in outcomes)
        counts["pages"] = sum(outcome.is_page for outcome in outcomes)
        counts["gaps"] = sum(outcome.is_gap for outcome in outcomes)
        return counts

    def _requeue_jobs(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            self._db.run(
                "UPDATE jobs SET state = ?, due = ?, attempts = ?, node = NULL WHERE id = ?",
                "delayed" if outcome.delay else "waiting",
                self._clock.now() + outcome.delay,
                outcome.job.attempts + (1 if outcome.state is State.RETRY else 0),
                outcome.job.id,
            )

    def _add_counts(self, changes: Mapping[str, int]) -> None:
        rows = [(name, change) for name, change in changes.items() if change]
        self._db.insert("INSERT INTO counts", rows, "ON CONFLICT DO UPDATE SET n = n + excluded.n")

    def _record_failures(self, outcomes: list[Outcome]) -> None:
        rows = []
        for o in outcomes:
            job = o.job.payload, o.job.host, o.job.priority, o.job.key
            rows.append((None, str(o.state), o.reason, o.detail, o.is_gap, *job, o.is_page))
        self._db.insert("INSERT INTO setbacks", rows)

    # The set of seen keys, by which repeated jobs, pages and items are found.

    def seen(self, keys: Sequence[str]) -> set[str]:
        query = f"SELECT key FROM seen WHERE key {IN_LIST} AND (expires IS NULL OR expires > ?)"
        return set(self._db.select("key", query, as_json(keys), self._clock.now()))

    def mark_seen(self, keys: Sequence[str]) -> None:
        with self._db.transaction():
            self._insert_keys(keys)

    def expire_keys_after(self, seconds: float) -> None:
        """Change how long the key of a task that succeeds is remembered."""
        self._dedupe_for = seconds

    def _drop_repeated_jobs(self, jobs: Sequence[Job]) -> tuple[list[Job], list[Job]]:
        """Return the jobs to queue, and the merged ones: repeats that had other arguments."""
        seen = self._stored_keys({key for job in jobs for key in (job.key, job.variant) if key})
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
        self._insert_keys(added)
        return queued, merged

    def _are_new(self, keys: list[str]) -> list[bool]:
        """Add the keys to the set, and say of each whether it was new. An empty key always is."""
        named = {key for key in keys if key}
        unseen = named - self._stored_keys(named)
        self._insert_keys(list(unseen))
        answers = []
        for key in keys:
            answers.append(not key or key in unseen)
            unseen.discard(key)
        return answers

    def _stored_keys(self, keys: set[str]) -> set[str]:
        if not keys:
            return set()
        query = f"SELECT key FROM seen WHERE key {IN_LIST}"
        return set(self._db.select("key", query, as_json(list(keys))))

    def _insert_keys(self, keys: Sequence[str]) -> None:
        if keys:
            insert = "INSERT OR IGNORE INTO seen (key) SELECT value FROM json_each(?)"
            self._db.run(insert, as_json(keys))

    def _expire_keys(self, ended: list[Outcome], seconds: float) -> None:
        """A task that failed may be published again at once, and one that succeeded later on."""
        if failed := [o.job.key for o in ended if o.job.key and o.state is not State.DONE]:
            self._db.run(f"DELETE FROM seen WHERE key {IN_LIST}", as_json(failed))
        if seconds < math.inf:
            update = f"UPDATE seen SET expires = ? WHERE key {IN_LIST}"
            self._db.run(update, self._clock.now() + seconds, as_json([o.job.key for o in ended]))

    # The Progress protocol.

    def counts(self) -> Counts:
        query = """SELECT name, n FROM counts
            UNION ALL SELECT 'running', count() FROM jobs WHERE state = 'running'"""
        return Counts(**dict(self._db.select("json_array(name, n)", query)))

    def is_empty(self) -> bool:
        return not self._db.value("SELECT EXISTS (SELECT 1 FROM jobs)")

    def has_work_outside(self, hosts: Sequence[str]) -> bool:
        db, elsewhere = self._db, f"lane NOT {IN_LIST}"
        queued = f"SELECT 1 FROM jobs WHERE state IN ('waiting', 'delayed') AND {elsewhere} LIMIT 1"
        unpark = f"UPDATE jobs SET state = 'waiting' WHERE state = 'parked' AND {elsewhere}"
        with db.transaction():
            return bool(db.value(queued, as_json(hosts))) or db.run(unpark, as_json(hosts)) > 0

    # What the jobs produced: records, and the Failures protocol.

    def records(self, after: int = 0) -> Iterator[tuple[int, str, list[int]]]:
        for position, body, repeats in self._db.scan("records", "body, repeats", after):
            yield position, body, msgspec.json.decode(repeats) if repeats else []

    def record_at(self, position: int) -> str:
        return str(self._db.value("SELECT body FROM records WHERE id = ?", position))

    def rewrite_records(self, bodies: Mapping[int, str]) -> None:
        with self._db.transaction():
            for position, body in bodies.items():
                self._db.run("UPDATE records SET body = ? WHERE id = ?", body, position)

    def take_back_items(self, position: int, body: str, identities: Sequence[str]) -> None:
        with self._db.transaction():
            self._db.run("UPDATE records SET body = ?, repeats = '' WHERE id = ?", body, position)
            self._db.run(f"DELETE FROM seen WHERE key {IN_LIST}", as_json(identities))
            self._add_counts({"items": -len(identities)})

    def failures(self) -> Iterator[FailureRecord]:
        rows = self._db.scan("setbacks", "state, reason, detail, is_gap, payload, key")
        for position, state, reason, detail, is_gap, payload, key in rows:
            yield FailureRecord(state, reason, detail, bool(is_gap), payload, key, position)

    def requeue_failed(self) -> int:
        db, failed = self._db, "FROM setbacks WHERE state = 'failed'"
        with db.transaction():
            [(count, gaps, pages)] = db.rows(f"SELECT count(), sum(is_gap), sum(is_page) {failed}")
            if self._dedupe_for is not None:
                # A failed task gave up its key, and may have been published again since.
                db.run(f"""DELETE {failed} AND key != '' AND (key IN (SELECT key FROM seen)
                    OR id NOT IN (SELECT min(id) {failed} GROUP BY key))""")
                db.run(f"INSERT INTO seen (key) SELECT key {failed} AND key != ''")
            requeued = db.run(f"""INSERT INTO jobs (state, lane, priority, key, payload)
                SELECT 'waiting', lane, priority, key, payload {failed}""")
            db.run(f"DELETE {failed}")
            if count:
                dropped = count - requeued
                self._add_counts(
                    {"failed": -count, "gaps": -gaps, "pages": -pages, "discovered": -dropped}
                )
        return requeued

    # The rest of the Store protocol.

    def unskip(self, skips: Sequence[FailureRecord], jobs: Sequence[Job]) -> None:
        db, positions = self._db, as_json([skip.position for skip in skips])
        chosen = f"FROM setbacks WHERE state = 'skipped' AND id {IN_LIST}"
        with db.transaction():
            db.run(f"DELETE FROM seen WHERE key IN (SELECT key {chosen})", positions)
            forgotten = db.run(f"DELETE {chosen}", positions)
            counts = self._add_jobs(jobs)
            counts.subtract({"discovered": forgotten, "skipped": forgotten})
            self._add_counts(counts)

    def end_delays(self) -> None:
        with self._db.transaction():
            self._db.run("UPDATE jobs SET state = 'waiting' WHERE state = 'delayed'")

    def drop(self) -> None:
        with self._db.transaction():
            for table in ("jobs", "seen", "records", "setbacks", "counts", "notes", "tickers"):
                self._db.run(f"DELETE FROM {table}")


def _first_state(job: Job) -> str:
    if job.parked:
        return "parked"
    return "delayed" if job.delay else "waiting"
