PRAGMA journal_mode = WAL;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE counts (name TEXT PRIMARY KEY, n INT) WITHOUT ROWID;
INSERT INTO "counts" VALUES('discovered',4);
INSERT INTO "counts" VALUES('done',1);
INSERT INTO "counts" VALUES('failed',1);
INSERT INTO "counts" VALUES('gaps',1);
INSERT INTO "counts" VALUES('pages',1);
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, state TEXT, lane TEXT, priority INT, due REAL,
    key TEXT, payload TEXT, attempts INT DEFAULT 0, crashes INT DEFAULT 0, node TEXT);
INSERT INTO "jobs" VALUES(3,'waiting','prices',0,1.79890532564765310286e+09,'995c4c4e08ebb76268145408123a77d9','[["plain"],{}]',0,0,NULL);
INSERT INTO "jobs" VALUES(4,'waiting','prices',3,1.7989053256477775573e+09,'c1b0f4890cd36b6341c7084d2e1bbdf0','[["urgent"],{}]',0,0,NULL);
CREATE TABLE nodes (node TEXT PRIMARY KEY, expires REAL, status TEXT);
CREATE TABLE notes (
    version INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, value TEXT);
INSERT INTO "notes" VALUES(1,'function','{"dedupe":true,"parameters":[["sku",1,false,""]]}');
INSERT INTO "notes" VALUES(2,'pace','[[1798905325.64,0,0,2]]');
CREATE TABLE records (
    id INTEGER PRIMARY KEY, key TEXT, repeats TEXT, body TEXT, memo BLOB);
CREATE TABLE seats (lane TEXT, node TEXT, held INT, PRIMARY KEY (lane, node));
CREATE TABLE seen (key TEXT PRIMARY KEY, expires REAL) WITHOUT ROWID;
INSERT INTO "seen" VALUES('995c4c4e08ebb76268145408123a77d9',NULL);
INSERT INTO "seen" VALUES('c1b0f4890cd36b6341c7084d2e1bbdf0',NULL);
INSERT INTO "seen" VALUES('c5195b55b14a449bf6391479dc6a8946',NULL);
CREATE TABLE setbacks (
    id INTEGER PRIMARY KEY, state TEXT, reason TEXT, detail TEXT, is_gap INT, payload TEXT,
    lane TEXT, priority INT, key TEXT, is_page INT);
INSERT INTO "setbacks" VALUES(1,'failed','KeyError: ''dead'' (prices.py:2 in price)','Traceback (most recent call last):
  File "prices.py", line 2, in price
KeyError: ''dead''
',1,'[["dead"],{}]','prices',0,'0a3b3587348b119a17632052997bf6d7',1);
CREATE TABLE tickers (lane TEXT PRIMARY KEY, last REAL, paused_until REAL);
CREATE INDEX jobs_in_order ON jobs (state, lane, priority DESC, id);
CREATE INDEX jobs_by_due ON jobs (due) WHERE state = 'delayed';
CREATE INDEX seen_by_expiry ON seen (expires) WHERE expires IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('notes',2);
INSERT INTO "sqlite_sequence" VALUES('jobs',4);
COMMIT;
