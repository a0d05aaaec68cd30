-- +goose Up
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
CREATE INDEX runs_by_pipeline ON runs (pipeline, seq);

-- What a pipeline's sink remembers between runs.
CREATE TABLE notes (
    pipeline TEXT NOT NULL,
    key      TEXT NOT NULL,
    value    TEXT NOT NULL,
    PRIMARY KEY (pipeline, key)
);
