-- +goose Up
-- Each lane of a pipeline commits by itself, and so stages by itself. '' is the lane of a pipeline that has one.
ALTER TABLE dead_letters ADD COLUMN staged_by TEXT NOT NULL DEFAULT '';

ALTER TABLE dead_letter_commits RENAME TO dead_letter_commits_before;
CREATE TABLE dead_letter_commits (
    pipeline TEXT NOT NULL,
    lane     TEXT NOT NULL,
    outline  BLOB NOT NULL,
    PRIMARY KEY (pipeline, lane)
);
INSERT INTO dead_letter_commits SELECT pipeline, '', outline FROM dead_letter_commits_before;
DROP TABLE dead_letter_commits_before;

CREATE TABLE templates (
    id   TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    -- JSON: how many versions it has, and which of them are launched, promoted and deprecated.
    body TEXT NOT NULL
);

-- A row is never changed. It is not sealed: it holds no credential, and workspaces with different keys may share it.
CREATE TABLE template_versions (
    id         TEXT    NOT NULL,
    version    INTEGER NOT NULL,
    created_at BIGINT  NOT NULL,
    config     TEXT    NOT NULL,
    PRIMARY KEY (id, version)
);
