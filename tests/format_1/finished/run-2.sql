BEGIN TRANSACTION;
CREATE TABLE counts (name TEXT PRIMARY KEY, n INT) WITHOUT ROWID;
INSERT INTO "counts" VALUES('discovered',6);
INSERT INTO "counts" VALUES('done',4);
INSERT INTO "counts" VALUES('failed',1);
INSERT INTO "counts" VALUES('items',4);
INSERT INTO "counts" VALUES('pages',5);
INSERT INTO "counts" VALUES('skipped',1);
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, state TEXT, lane TEXT, priority INT, due REAL,
    key TEXT, payload TEXT, attempts INT DEFAULT 0, crashes INT DEFAULT 0, node TEXT);
CREATE TABLE nodes (node TEXT PRIMARY KEY, expires REAL, status TEXT);
CREATE TABLE notes (
    version INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, value TEXT);
INSERT INTO "notes" VALUES(1,'run','host-22047-2e2b73');
INSERT INTO "notes" VALUES(2,'source','e5ec36029153b3437fb58d90ed0d93cd0a76ca4ea0b688e839848ca76a1120df');
INSERT INTO "notes" VALUES(3,'starts in private','True');
INSERT INTO "notes" VALUES(4,'code','efa5148bf3b223ec');
INSERT INTO "notes" VALUES(5,'record','False');
INSERT INTO "notes" VALUES(6,'limits','((), (), (), 3)');
INSERT INTO "notes" VALUES(7,'given cookies','e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855');
INSERT INTO "notes" VALUES(8,'pace','[[1799085674.67,0,0,1]]');
INSERT INTO "notes" VALUES(9,'host 127.0.0.1:1','1');
INSERT INTO "notes" VALUES(10,'verdict','{"health":{"parsers":{"parse_page":{"pages":4,"items":4,"filled":{"url":4,"status":4,"title":4,"text":4},"page_with_items":"http://127.0.0.1:1/0","page_without_items":"","typed":0,"declared":{}}},"types":["items"],"has_identities":false,"position":4},"filters":"((), (), ())","alarms":[],"is_sound":true,"is_whole":false,"is_baseline":false,"remarks":["This run saw a part of the site, so its output files hold only that part. `export --last-good -o FILE` writes the whole again."]}');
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
INSERT INTO "setbacks" VALUES(2,'skipped','deeper than --depth','',0,'{"url":"http://127.0.0.1:1/4","parser":"parse_page","parent":"http://127.0.0.1:1/3"}','',0,'http://127.0.0.1:1/4',0);
CREATE TABLE tickers (lane TEXT PRIMARY KEY, last REAL, paused_until REAL);
CREATE INDEX jobs_in_order ON jobs (state, lane, priority DESC, id);
CREATE INDEX jobs_by_due ON jobs (due) WHERE state = 'delayed';
CREATE INDEX seen_by_expiry ON seen (expires) WHERE expires IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('notes',10);
INSERT INTO "sqlite_sequence" VALUES('jobs',5);
COMMIT;
PRAGMA user_version = 1;
