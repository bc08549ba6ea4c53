BEGIN TRANSACTION;
CREATE TABLE "items" (/* made by Skitter */ "url" TEXT, "status" INTEGER, "title" TEXT, "text" TEXT);
INSERT INTO "items" VALUES('http://127.0.0.1:1/0',200,'é0','linklink');
INSERT INTO "items" VALUES('http://127.0.0.1:1/1',200,'é1','linklink');
INSERT INTO "items" VALUES('http://127.0.0.1:1/2',200,'é2','linklink');
INSERT INTO "items" VALUES('http://127.0.0.1:1/3',200,'é3','linklink');
COMMIT;
