PRAGMA journal_mode = WAL;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE counts (name TEXT PRIMARY KEY, n INT) WITHOUT ROWID;
INSERT INTO "counts" VALUES('discovered',6);
INSERT INTO "counts" VALUES('done',4);
INSERT INTO "counts" VALUES('failed',1);
INSERT INTO "counts" VALUES('items',4);
INSERT INTO "counts" VALUES('pages',5);
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, state TEXT, lane TEXT, priority INT, due REAL,
    key TEXT, payload TEXT, attempts INT DEFAULT 0, crashes INT DEFAULT 0, node TEXT);
INSERT INTO "jobs" VALUES(6,'waiting','127.0.0.1:1',0,1.79890532563935637471e+09,'http://127.0.0.1:1/4','{"url":"http://127.0.0.1:1/4","parser":"parse_page","depth":4,"parent":"http://127.0.0.1:1/3"}',0,0,NULL);
CREATE TABLE nodes (node TEXT PRIMARY KEY, expires REAL, status TEXT);
CREATE TABLE notes (
    version INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, value TEXT);
INSERT INTO "notes" VALUES(1,'run','node-26955-0ab8cc');
INSERT INTO "notes" VALUES(2,'source','e5ec36029153b3437fb58d90ed0d93cd0a76ca4ea0b688e839848ca76a1120df');
INSERT INTO "notes" VALUES(3,'starts in private','True');
INSERT INTO "notes" VALUES(4,'code','7af7ceda73c171b0');
INSERT INTO "notes" VALUES(5,'pace','[[1798905325.64,0,0,1]]');
INSERT INTO "notes" VALUES(6,'host 127.0.0.1:1','1');
INSERT INTO "notes" VALUES(9,'fed on_item','3');
CREATE TABLE records (
    id INTEGER PRIMARY KEY, key TEXT, repeats TEXT, body TEXT, memo BLOB);
INSERT INTO "records" VALUES(1,'parse_page http://127.0.0.1:1/0','','{"url":"http://127.0.0.1:1/0","asked":"","parent":"","parser":"parse_page","key":"parse_page http://127.0.0.1:1/0","items":[[{"url":"http://127.0.0.1:1/0","status":200,"title":"é0","text":"linklink"},"items","",{}]]}',X'');
INSERT INTO "records" VALUES(2,'parse_page http://127.0.0.1:1/1','','{"url":"http://127.0.0.1:1/1","asked":"","parent":"http://127.0.0.1:1/0","parser":"parse_page","key":"parse_page http://127.0.0.1:1/1","items":[[{"url":"http://127.0.0.1:1/1","status":200,"title":"é1","text":"linklink"},"items","",{}]]}',X'');
INSERT INTO "records" VALUES(3,'parse_page http://127.0.0.1:1/2','','{"url":"http://127.0.0.1:1/2","asked":"","parent":"http://127.0.0.1:1/1","parser":"parse_page","key":"parse_page http://127.0.0.1:1/2","items":[[{"url":"http://127.0.0.1:1/2","status":200,"title":"é2","text":"linklink"},"items","",{}]]}',X'');
INSERT INTO "records" VALUES(4,'parse_page http://127.0.0.1:1/3','','{"url":"http://127.0.0.1:1/3","asked":"","parent":"http://127.0.0.1:1/2","parser":"parse_page","key":"parse_page http://127.0.0.1:1/3","items":[[{"url":"http://127.0.0.1:1/3","status":200,"title":"é3","text":"linklink"},"items","",{}]]}',X'');
CREATE TABLE seats (lane TEXT, node TEXT, held INT, PRIMARY KEY (lane, node));
CREATE TABLE seen (key TEXT PRIMARY KEY, expires REAL) WITHOUT ROWID;
INSERT INTO "seen" VALUES('http://127.0.0.1:1/0',NULL);
INSERT INTO "seen" VALUES('http://127.0.0.1:1/1',NULL);
INSERT INTO "seen" VALUES('http://127.0.0.1:1/2',NULL);
INSERT INTO "seen" VALUES('http://127.0.0.1:1/3',NULL);
INSERT INTO "seen" VALUES('http://127.0.0.1:1/4',NULL);
INSERT INTO "seen" VALUES('http://127.0.0.1:1/gone',NULL);
INSERT INTO "seen" VALUES('parse_page http://127.0.0.1:1/0',NULL);
INSERT INTO "seen" VALUES('parse_page http://127.0.0.1:1/1',NULL);
INSERT INTO "seen" VALUES('parse_page http://127.0.0.1:1/2',NULL);
INSERT INTO "seen" VALUES('parse_page http://127.0.0.1:1/3',NULL);
CREATE TABLE setbacks (
    id INTEGER PRIMARY KEY, state TEXT, reason TEXT, detail TEXT, is_gap INT, payload TEXT,
    lane TEXT, priority INT, key TEXT, is_page INT);
INSERT INTO "setbacks" VALUES(1,'failed','HTTP 404','',0,'{"url":"http://127.0.0.1:1/gone","parser":"parse_page","depth":1,"parent":"http://127.0.0.1:1/0"}','127.0.0.1:1',0,'http://127.0.0.1:1/gone',1);
CREATE TABLE tickers (lane TEXT PRIMARY KEY, last REAL, paused_until REAL);
CREATE INDEX jobs_in_order ON jobs (state, lane, priority DESC, id);
CREATE INDEX jobs_by_due ON jobs (due) WHERE state = 'delayed';
CREATE INDEX seen_by_expiry ON seen (expires) WHERE expires IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('notes',9);
INSERT INTO "sqlite_sequence" VALUES('jobs',6);
COMMIT;
