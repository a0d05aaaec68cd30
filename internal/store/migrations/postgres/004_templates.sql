-- +goose Up
-- The file of the same name for SQLite says what the columns mean.
ALTER TABLE dead_letters ADD COLUMN staged_by TEXT NOT NULL DEFAULT '';

ALTER TABLE dead_letter_commits ADD COLUMN lane TEXT NOT NULL DEFAULT '', DROP CONSTRAINT dead_letter_commits_pkey, ADD PRIMARY KEY (pipeline, lane);

CREATE TABLE templates (
    id   TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    body TEXT NOT NULL
);

CREATE TABLE template_versions (
    id         TEXT    NOT NULL,
    version    INTEGER NOT NULL,
    created_at BIGINT  NOT NULL,
    config     TEXT    NOT NULL,
    PRIMARY KEY (id, version)
);
