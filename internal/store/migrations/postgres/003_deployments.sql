-- +goose Up
-- The file of the same name for SQLite says what the columns mean.
CREATE TABLE deployments (
    pipeline TEXT PRIMARY KEY,
    wake_at  BIGINT,
    body     TEXT NOT NULL
);
CREATE INDEX deployments_by_wake ON deployments (wake_at);

CREATE TABLE revisions (
    pipeline   TEXT    NOT NULL,
    number     INTEGER NOT NULL,
    created_at BIGINT  NOT NULL,
    refusal    TEXT    NOT NULL,
    definition BYTEA    NOT NULL,
    PRIMARY KEY (pipeline, number)
);

CREATE TABLE tasks (
    run_id      TEXT PRIMARY KEY,
    job         BIGINT NOT NULL,
    node        TEXT   NOT NULL,
    lease       TEXT   NOT NULL UNIQUE,
    lease_until BIGINT NOT NULL,
    halt        TEXT   NOT NULL,
    asked       BOOLEAN NOT NULL,
    orders      TEXT   NOT NULL
);

CREATE TABLE nodes (
    id          TEXT PRIMARY KEY,
    host        TEXT    NOT NULL,
    pid         INTEGER NOT NULL,
    lease_until BIGINT  NOT NULL,
    proof       BYTEA    NOT NULL
);
