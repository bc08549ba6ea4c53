"""The tables of an SQLite store.

Existing files fix four older names: a `lane` is a host, `seats` are slots, `notes` are metadata,
and `setbacks` are failure records.
"""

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
