-- +goose Up
-- A deployed pipeline. Times are microseconds since 1970-01-01 UTC.
CREATE TABLE deployments (
    pipeline TEXT PRIMARY KEY,
    -- When its next run is due, or NULL.
    wake_at  BIGINT,
    -- JSON: all the rest.
    body     TEXT NOT NULL
);
CREATE INDEX deployments_by_wake ON deployments (wake_at);

CREATE TABLE revisions (
    pipeline   TEXT    NOT NULL,
    number     INTEGER NOT NULL,
    created_at BIGINT  NOT NULL,
    -- The code of the error that kept it from starting, or ''.
    refusal    TEXT    NOT NULL,
    -- Sealed JSON: the config, its params and who wrote them.
    definition BLOB    NOT NULL,
    PRIMARY KEY (pipeline, number)
);

-- A server's run, until it ends.
CREATE TABLE tasks (
    run_id      TEXT PRIMARY KEY,
    -- Its job in River's table.
    job         BIGINT NOT NULL,
    -- '' while it waits for one.
    node        TEXT   NOT NULL,
    -- Changes whenever its node does.
    lease       TEXT   NOT NULL UNIQUE,
    lease_until BIGINT NOT NULL,
    halt        TEXT   NOT NULL,
    -- Whether a caller asked for it, and so whether it counts towards a full queue.
    asked       BOOLEAN NOT NULL,
    -- JSON: what to do.
    orders      TEXT   NOT NULL
);

-- A serve process.
CREATE TABLE nodes (
    id          TEXT PRIMARY KEY,
    host        TEXT    NOT NULL,
    pid         INTEGER NOT NULL,
    lease_until BIGINT  NOT NULL,
    -- Its id, sealed, which shows whether another has the same store key.
    proof       BLOB    NOT NULL
);
