package store

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/penstock-io/penstock/fault"
)

// lettersSince is the format version that added dead letters.
const lettersSince = 2

// Letters is one pipeline's dead letters.
type Letters struct {
	store    *Store
	pipeline string
	// lane is the one that stages and settles.
	lane string
}

// Letters returns the pipeline's dead letters.
func (s *Store) Letters(pipeline string) Letters { return Letters{store: s, pipeline: pipeline} }

// PipelinesWithLetters is in the order of their names.
func (s *Store) PipelinesWithLetters(ctx context.Context) ([]string, error) {
	found, err := letterPairs[string, bool](ctx, s.Letters(""), `SELECT DISTINCT pipeline, true FROM dead_letters WHERE pipeline > $1`)
	return slices.Sorted(maps.Keys(found)), err
}

// Of returns the same letters, for a lane to stage its commits.
func (l Letters) Of(lane string) Letters {
	l.lane = lane
	return l
}

// Letter is a dead letter. Its Body is package deadletter's, and is sealed while it is stored.
type Letter struct {
	// ID is 0 until it is staged. It grows, and is never used again.
	ID                  int64
	Code                fault.Code
	Body                []byte
	Unconfirmed, Copied bool
}

func (l Letters) read(ctx context.Context, use func(*sql.DB) error) error {
	return l.store.readSince(ctx, lettersSince, use)
}

// Each visits the letters after an ID, oldest first, until visit returns false. One that a staged commit adds or removes is Unconfirmed.
func (l Letters) Each(ctx context.Context, after int64, visit func(Letter) (bool, error)) error {
	return l.read(ctx, func(db *sql.DB) error {
		rows, err := db.Query(`SELECT id, coalesce(code, next_code), coalesce(letter, next_letter), unconfirmed OR leaving OR letter IS NULL, copied
			FROM dead_letters WHERE pipeline = $1 AND id > $2 ORDER BY id`, l.pipeline, after)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			var letter Letter
			if err := rows.Scan(&letter.ID, &letter.Code, &letter.Body, &letter.Unconfirmed, &letter.Copied); err != nil {
				return err
			}
			if letter.Body, err = l.store.unseal(l.pipeline, letter.Body); err != nil {
				return err
			}
			if more, err := visit(letter); err != nil || !more {
				return err
			}
		}
		return rows.Err()
	})
}

// Counts says how many letters have each code.
func (l Letters) Counts(ctx context.Context) (map[fault.Code]int64, error) {
	return letterPairs[fault.Code, int64](ctx, l, `SELECT coalesce(code, next_code), count(*) FROM dead_letters WHERE pipeline = $1 GROUP BY 1`)
}

// Due says of every letter, by its ID, whether someone has asked for it to be replayed.
func (l Letters) Due(ctx context.Context) (map[int64]bool, error) {
	return letterPairs[int64, bool](ctx, l, `SELECT id, due FROM dead_letters WHERE pipeline = $1`)
}

// letterPairs is pairs for a query whose one argument is the pipeline. Without a store the map is empty.
func letterPairs[K comparable, V any](ctx context.Context, l Letters, query string) (found map[K]V, err error) {
	found = map[K]V{}
	err = l.read(ctx, func(db *sql.DB) (err error) {
		found, err = pairs[K, V](db, query, l.pipeline)
		return err
	})
	return found, err
}

// among picks the pipeline's letters with these IDs. No letter has the ID 0.
func among(ids []int64) string {
	list := []byte(` WHERE pipeline = $1 AND id IN (0`)
	for _, id := range ids {
		list = strconv.AppendInt(append(list, ','), id, 10)
	}
	return string(list) + ")"
}

func (l Letters) change(ctx context.Context, statement string, ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	return l.store.exec(ctx, statement+among(ids), l.pipeline)
}

// Request asks whichever run writes for the pipeline to replay these letters.
func (l Letters) Request(ctx context.Context, ids []int64) error {
	return l.change(ctx, `UPDATE dead_letters SET due = true`, ids)
}

// Withdraw undoes Request.
func (l Letters) Withdraw(ctx context.Context, ids []int64) error {
	return l.change(ctx, `UPDATE dead_letters SET due = false`, ids)
}

// MarkCopied records that the dlq sink has these letters.
func (l Letters) MarkCopied(ctx context.Context, ids []int64) error {
	return l.change(ctx, `UPDATE dead_letters SET copied = true`, ids)
}

// Discard needs no key, so it is also the way out when that is lost.
func (l Letters) Discard(ctx context.Context, ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	return l.store.write(ctx, func(tx *sql.Tx) error {
		if _, err := tx.Exec(`DELETE FROM dead_letters`+among(ids), l.pipeline); err != nil {
			return err
		}
		_, err := tx.Exec(`DELETE FROM dead_letter_commits WHERE pipeline = $1 AND NOT EXISTS (SELECT 1 FROM dead_letters WHERE pipeline = $1)`, l.pipeline)
		return err
	})
}

// Stage durably records what a commit will do: put these letters, whose IDs it fills in, and remove those.
// The outline is what its caller needs to tell later whether the sink made that commit.
func (l Letters) Stage(ctx context.Context, outline []byte, puts []Letter, removals []int64) error {
	return l.store.write(ctx, func(tx *sql.Tx) error {
		if _, err := tx.Exec(`UPDATE dead_letters SET leaving = true, staged_by = $2`+among(removals), l.pipeline, l.lane); err != nil {
			return err
		}
		sealed, err := l.store.seal(l.pipeline, outline)
		if err != nil {
			return err
		}
		if _, err := tx.Exec(`INSERT INTO dead_letter_commits (pipeline, lane, outline) VALUES ($1, $2, $3)`, l.pipeline, l.lane, sealed); err != nil {
			return err
		}
		for i, letter := range puts {
			if sealed, err = l.store.seal(l.pipeline, letter.Body); err != nil {
				return err
			}
			if letter.ID == 0 {
				err = tx.QueryRow(`INSERT INTO dead_letters (pipeline, next_code, next_letter, staged_by) VALUES ($1, $2, $3, $4) RETURNING id`,
					l.pipeline, letter.Code, sealed, l.lane).Scan(&puts[i].ID)
			} else {
				// One that was discarded meanwhile comes back, because it now holds a newer change.
				_, err = tx.Exec(`INSERT INTO dead_letters (id, pipeline, next_code, next_letter, staged_by) VALUES ($1, $2, $3, $4, $5)
					ON CONFLICT (id) DO UPDATE SET next_code = excluded.next_code, next_letter = excluded.next_letter, staged_by = excluded.staged_by`,
					letter.ID, l.pipeline, letter.Code, sealed, l.lane)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Staged returns the outline of the commit that has not been settled, or nil.
func (l Letters) Staged(ctx context.Context) (outline []byte, err error) {
	err = l.read(ctx, func(db *sql.DB) error {
		err := db.QueryRow(`SELECT outline FROM dead_letter_commits WHERE pipeline = $1 AND lane = $2`, l.pipeline, l.lane).Scan(&outline)
		if err == nil {
			outline, err = l.store.unseal(l.pipeline, outline)
		}
		return unlessMissing(err)
	})
	return outline, err
}

// Staging names the lanes that have such a commit.
func (l Letters) Staging(ctx context.Context) ([]string, error) {
	lanes, err := letterPairs[string, bool](ctx, l, `SELECT lane, true FROM dead_letter_commits WHERE pipeline = $1`)
	return slices.Collect(maps.Keys(lanes)), err
}

// Outcome is what became of a staged commit.
type Outcome struct {
	// Made says that what was staged holds. Otherwise it is forgotten.
	Made bool
	// Doubted says that this is a guess. The letters that it adds, or fails to remove, are then Unconfirmed.
	Doubted bool
	// Answered lists the letters that are no longer due, and Confirmed those that are no longer Unconfirmed.
	Answered, Confirmed []int64
}

// Settle ends the staged commit.
func (l Letters) Settle(ctx context.Context, outcome Outcome) error {
	statements := []string{
		`DELETE FROM dead_letters WHERE pipeline = $1 AND staged_by = $2 AND letter IS NULL`,
		`UPDATE dead_letters SET unconfirmed = unconfirmed OR $3, due = due AND NOT $3, next_code = NULL, next_letter = NULL, leaving = false
			WHERE pipeline = $1 AND staged_by = $2 AND (leaving OR next_letter IS NOT NULL)`,
	}
	if outcome.Made {
		statements = []string{
			`DELETE FROM dead_letters WHERE pipeline = $1 AND staged_by = $2 AND leaving`,
			`UPDATE dead_letters SET unconfirmed = unconfirmed OR $3, code = next_code, letter = next_letter, next_code = NULL, next_letter = NULL
				WHERE pipeline = $1 AND staged_by = $2 AND next_letter IS NOT NULL`,
		}
	}
	return l.store.write(ctx, func(tx *sql.Tx) error {
		_, first := tx.Exec(statements[0], l.pipeline, l.lane)
		_, second := tx.Exec(statements[1], l.pipeline, l.lane, outcome.Doubted)
		_, answered := tx.Exec(`UPDATE dead_letters SET due = false`+among(outcome.Answered), l.pipeline)
		_, confirmed := tx.Exec(`UPDATE dead_letters SET unconfirmed = false`+among(outcome.Confirmed), l.pipeline)
		_, ended := tx.Exec(`DELETE FROM dead_letter_commits WHERE pipeline = $1 AND lane = $2`, l.pipeline, l.lane)
		return errors.Join(first, second, answered, confirmed, ended)
	})
}
