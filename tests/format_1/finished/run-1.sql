BEGIN TRANSACTION;
CREATE TABLE counts (name TEXT PRIMARY KEY, n INT) WITHOUT ROWID;
INSERT INTO "counts" VALUES('discovered',9);
INSERT INTO "counts" VALUES('done',8);
INSERT INTO "counts" VALUES('failed',1);
INSERT INTO "counts" VALUES('items',8);
INSERT INTO "counts" VALUES('pages',9);
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, state TEXT, lane TEXT, priority INT, due REAL,
    key TEXT, payload TEXT, attempts INT DEFAULT 0, crashes INT DEFAULT 0, node TEXT);
CREATE TABLE nodes (node TEXT PRIMARY KEY, expires REAL, status TEXT);
CREATE TABLE notes (
    version INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, value TEXT);
INSERT INTO "notes" VALUES(1,'run','host-22047-2d7ee5');
INSERT INTO "notes" VALUES(2,'source','e5ec36029153b3437fb58d90ed0d93cd0a76ca4ea0b688e839848ca76a1120df');
INSERT INTO "notes" VALUES(3,'starts in private','True');
INSERT INTO "notes" VALUES(4,'code','efa5148bf3b223ec');
INSERT INTO "notes" VALUES(5,'record','False');
INSERT INTO "notes" VALUES(6,'limits','((), (), (), None)');
INSERT INTO "notes" VALUES(7,'given cookies','e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855');
INSERT INTO "notes" VALUES(8,'pace','[[1799085674.63,0,0,1]]');
INSERT INTO "notes" VALUES(9,'host 127.0.0.1:1','1');
INSERT INTO "notes" VALUES(10,'verdict','{"health":{"parsers":{"parse_page":{"pages":8,"items":8,"filled":{"url":8,"status":8,"title":8,"text":7},"page_with_items":"http://127.0.0.1:1/0","page_without_items":"","typed":0,"declared":{}}},"types":["items"],"has_identities":false,"position":8},"filters":"((), (), ())","alarms":[],"is_sound":true,"is_whole":true,"is_baseline":true,"remarks":[]}');
CREATE TABLE records (
    id INTEGER PRIMARY KEY, key TEXT, repeats TEXT, body TEXT, memo BLOB);
INSERT INTO "records" VALUES(1,'parse_page http://127.0.0.1:1/0','','{"url":"http://127.0.0.1:1/0","asked":"","parent":"","parser":"parse_page","key":"parse_page http://127.0.0.1:1/0","items":[[{"url":"http://127.0.0.1:1/0","status":200,"title":"é0","text":"linklink"},"items","",{}]]}',X'');
INSERT INTO "records" VALUES(2,'parse_page http://127.0.0.1:1/1','','{"url":"http://127.0.0.1:1/1","asked":"","parent":"http://127.0.0.1:1/0","parser":"parse_page","key":"parse_page http://127.0.0.1:1/1","items":[[{"url":"http://127.0.0.1:1/1","status":200,"title":"é1","text":"linklink"},"items","",{}]]}',X'');
INSERT INTO "records" VALUES(3,'parse_page http://127.0.0.1:1/2','','{"url":"http://127.0.0.1:1/2","asked":"","parent":"http://127.0.0.1:1/1","parser":"parse_page","key":"parse_page http://127.0.0.1:1/2","items":[[{"url":"http://127.0.0.1:1/2","status":200,"title":"é2","text":"linklink"},"items","",{}]]}',X'');
INSERT INTO "records" VALUES(4,'parse_page http://127.0.0.1:1/3','','{"url":"http://127.0.0.1:1/3","asked":"","parent":"http://127.0.0.1:1/2","parser":"parse_page","key":"parse_page http://127.0.0.1:1/3","items":[[{"url":"http://127.0.0.1:1/3","status":200,"title":"é3","text":"linklink"},"items","",{}]]}',X'');
INSERT INTO "records" VALUES(5,'parse_page http://127.0.0.1:1/4','','{"url":"http://127.0.0.1:1/4","asked":"","parent":"http://127.0.0.1:1/3","parser":"parse_page","key":"parse_page http://127.0.0.1:1/4","items":[[{"url":"http://127.0.0.1:1/4","status":200,"title":"é4","text":"linklink"},"items","",{}]]}',X'');
INSERT INTO "records" VALUES(6,'parse_page http://127.0.0.1:1/5','','{"url":"http://127.0.0.1:1/5","asked":"","parent":"http://127.0.0.1:1/4","parser":"parse_page","key":"parse_page http://127.0.0.1:1/5","items":[[{"url":"http://127.0.0.1:1/5","status":200,"title":"é5","text":"linklink"},"items","",{}]]}',X'');
INSERT INTO "records" VALUES(7,'parse_page http://127.0.0.1:1/6','','{"url":"http://127.0.0.1:1/6","asked":"","parent":"http://127.0.0.1:1/5","parser":"parse_page","key":"parse_page http://127.0.0.1:1/6","items":[[{"url":"http://127.0.0.1:1/6","status":200,"title":"é6","text":"linklink"},"items","",{}]]}',X'');
INSERT INTO "records" VALUES(8,'parse_page http://127.0.0.1:1/7','','{"url":"http://127.0.0.1:1/7","asked":"","parent":"http://127.0.0.1:1/6","parser":"parse_page","key":"parse_page http://127.0.0.1:1/7","items":[[{"url":"http://127.0.0.1:1/7","status":200,"title":"é7","text":""},"items","",{}]]}',X'');
CREATE TABLE seats (lane TEXT, node TEXT, held INT, PRIMARY KEY (lane, node));
CREATE TABLE seen (key TEXT PRIMARY KEY, expires REAL) WITHOUT ROWID;
INSERT INTO "seen" VALUES('http://127.0.0.1:1/0',NULL);
INSERT INTO "seen" VALUES('http://127.0.0.1:1/1',NULL);
INSERT INTO "seen" VALUES('http://127.0.0.1:1/2',NULL);
INSERT INTO "seen" VALUES('http://127.0.0.1:1/3',NULL);
INSERT INTO "seen" VALUES('http://127.0.0.1:1/4',NULL);
INSERT INTO "seen" VALUES('http://127.0.0.1:1/5',NULL);
INSERT INTO "seen" VALUES('http://127.0.0.1:1/6',NULL);
INSERT INTO "seen" VALUES('http://127.0.0.1:1/7',NULL);
INSERT INTO "seen" VALUES('http://127.0.0.1:1/gone',NULL);
INSERT INTO "seen" VALUES('parse_page http://127.0.0.1:1/0',NULL);
INSERT INTO "seen" VALUES('parse_page http://127.0.0.1:1/1',NULL);
INSERT INTO "seen" VALUES('parse_page http://127.0.0.1:1/2',NULL);
INSERT INTO "seen" VALUES('parse_page http://127.0.0.1:1/3',NULL);
INSERT INTO "seen" VALUES('parse_page http://127.0.0.1:1/4',NULL);
INSERT INTO "seen" VALUES('parse_page http://127.0.0.1:1/5',NULL);
INSERT INTO "seen" VALUES('parse_page http://127.0.0.1:1/6',NULL);
INSERT INTO "seen" VALUES('parse_page http://127.0.0.1:1/7',NULL);
CREATE TABLE setbacks (
    id INTEGER PRIMARY KEY, state TEXT, reason TEXT, detail TEXT, is_gap INT, payload TEXT,
    lane TEXT, priority INT, key TEXT, is_page INT);
INSERT INTO "setbacks" VALUES(1,'failed','HTTP 404','',0,'{"url":"http://127.0.0.1:1/gone","parser":"parse_page","depth":1,"parent":"http://127.0.0.1:1/0"}','127.0.0.1:1',0,'http://127.0.0.1:1/gone',1);
CREATE TABLE tickers (lane TEXT PRIMARY KEY, last REAL, paused_until REAL);
CREATE INDEX jobs_in_order ON jobs (state, lane, priority DESC, id);
CREATE INDEX jobs_by_due ON jobs (due) WHERE state = 'delayed';
CREATE INDEX seen_by_expiry ON seen (expires) WHERE expires IS NOT NULL;
CREATE INDEX records_by_key ON records (key);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('notes',10);
INSERT INTO "sqlite_sequence" VALUES('jobs',9);
COMMIT;
PRAGMA user_version = 1;
