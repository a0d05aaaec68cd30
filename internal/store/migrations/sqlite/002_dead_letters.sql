-- +goose Up
-- A commit stages what it does to a letter before the sink commits, and confirms it afterwards.
CREATE TABLE dead_letters (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    pipeline    TEXT    NOT NULL,
    -- The letter is sealed with the store key. Both are NULL until its first commit is confirmed.
    code        TEXT,
    letter      BLOB,
    -- What it becomes, or that it goes, once the staged commit is confirmed.
    next_code   TEXT,
    next_letter BLOB,
    leaving     INTEGER NOT NULL DEFAULT 0,
    -- Nobody knows whether the sink made the commit that added it, or the one that replayed it.
    unconfirmed INTEGER NOT NULL DEFAULT 0,
    due         INTEGER NOT NULL DEFAULT 0,
    copied      INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX dead_letters_by_pipeline ON dead_letters (pipeline, id);

-- A pipeline's staged commit, as sealed JSON: its positions can hold a row's values.
CREATE TABLE dead_letter_commits (
    pipeline TEXT PRIMARY KEY,
    outline  BLOB NOT NULL
);
