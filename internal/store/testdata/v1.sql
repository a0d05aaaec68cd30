PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE penstock_migrations (
		id INTEGER PRIMARY KEY AUTOINCREMENT,
		version_id INTEGER NOT NULL,
		is_applied INTEGER NOT NULL,
		tstamp TIMESTAMP DEFAULT (datetime('now'))
	);
INSERT INTO penstock_migrations VALUES(1,0,1,'2026-12-25 17:16:45');
INSERT INTO penstock_migrations VALUES(2,1,1,'2026-12-25 17:16:45');
CREATE TABLE runs (
    seq              INTEGER PRIMARY KEY AUTOINCREMENT,
    id               TEXT    NOT NULL UNIQUE,
    pipeline         TEXT    NOT NULL,
    state            TEXT    NOT NULL,
    idempotency_key  TEXT    UNIQUE,
    request_hash     TEXT    NOT NULL,
    owner_host       TEXT    NOT NULL,
    owner_pid        INTEGER NOT NULL,
    cancel_requested INTEGER NOT NULL DEFAULT 0,
    -- Times are microseconds since 1970-01-01 UTC.
    started_at       INTEGER NOT NULL,
    updated_at       INTEGER NOT NULL,
    -- JSON: the streams with their counts, the findings and the error.
    report           TEXT    NOT NULL
);
INSERT INTO runs VALUES(1,'run_a','orders','failed','k','h','box',7,0,1000000,2000000,'{"streams":[{"name":"orders","read":9007199254740995,"written":0,"filtered":1,"dead_lettered":0,"write":"append","guarantee":"at_least_once"}],"error":{"code":"data.malformed","message":"m","suggestion":"s","file":"in.csv","line":3,"column":2}}');
CREATE TABLE notes (
    pipeline TEXT NOT NULL,
    key      TEXT NOT NULL,
    value    TEXT NOT NULL,
    PRIMARY KEY (pipeline, key)
);
INSERT INTO notes VALUES('orders','file/v1/out.csv','none 5@6');
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('penstock_migrations',2);
INSERT INTO sqlite_sequence VALUES('runs',1);
CREATE INDEX runs_by_pipeline ON runs (pipeline, seq);
COMMIT;
