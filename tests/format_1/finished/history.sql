BEGIN TRANSACTION;
CREATE TABLE counts (name TEXT PRIMARY KEY, n INT) WITHOUT ROWID;
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, state TEXT, lane TEXT, priority INT, due REAL,
    key TEXT, payload TEXT, attempts INT DEFAULT 0, crashes INT DEFAULT 0, node TEXT);
CREATE TABLE nodes (node TEXT PRIMARY KEY, expires REAL, status TEXT);
CREATE TABLE notes (
    version INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, value TEXT);
INSERT INTO "notes" VALUES(4,'history','{"current":2,"state":"finished","previous":1,"baseline":1,"target":"e5ec36029153b3437fb58d90ed0d93cd0a76ca4ea0b688e839848ca76a1120df"}');
CREATE TABLE records (
    id INTEGER PRIMARY KEY, key TEXT, repeats TEXT, body TEXT, memo BLOB);
CREATE TABLE seats (lane TEXT, node TEXT, held INT, PRIMARY KEY (lane, node));
CREATE TABLE seen (key TEXT PRIMARY KEY, expires REAL) WITHOUT ROWID;
CREATE TABLE setbacks (
    id INTEGER PRIMARY KEY, state TEXT, reason TEXT, detail TEXT, is_gap INT, payload TEXT,
    lane TEXT, priority INT, key TEXT, is_page INT);
CREATE TABLE tickers (lane TEXT PRIMARY KEY, last REAL, paused_until REAL);
CREATE INDEX jobs_in_order ON jobs (state, lane, priority DESC, id);
CREATE INDEX jobs_by_due ON jobs (due) WHERE state = 'delayed';
CREATE INDEX seen_by_expiry ON seen (expires) WHERE expires IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('notes',4);
COMMIT;
PRAGMA user_version = 1;
