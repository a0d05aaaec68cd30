package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/penstock-io/penstock/internal/access"
)

// auditQueue lets the entries that come during one commit share the next.
type auditQueue struct {
	// committing is held by whoever writes a batch.
	committing sync.Mutex
	mu         sync.Mutex
	next       *auditBatch
}

type auditBatch struct {
	entries []access.Entry
	err     error
}

// Audit chains the entry to the trail, and returns once it is durable.
func (s *Store) Audit(entry access.Entry) error {
	q := &s.audits
	q.mu.Lock()
	batch := cmp.Or(q.next, &auditBatch{})
	q.next, batch.entries = batch, append(batch.entries, entry)
	q.mu.Unlock()

	q.committing.Lock()
	defer q.committing.Unlock()
	q.mu.Lock()
	unwritten := q.next == batch
	if unwritten {
		q.next = nil
	}
	q.mu.Unlock()
	if unwritten {
		// One caller's giving up must not lose the others' entries.
		batch.err = s.write(context.Background(), func(tx *sql.Tx) error { return appendEntries(tx, batch.entries...) })
	}
	return batch.err
}

func appendEntries(tx *sql.Tx, entries ...access.Entry) error {
	var head AuditHead
	// The update locks the head. One that has been deleted comes back after a gap, which verifying finds.
	err := tx.QueryRow(`INSERT INTO audit_head (one, seq, hash) VALUES (1, (SELECT coalesce(max(seq), 0) + 1 FROM audit), '')
		ON CONFLICT (one) DO UPDATE SET seq = audit_head.seq RETURNING seq, hash`).Scan(&head.Seq, &head.Hash)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		entry.Seq, entry.Previous, entry.At = head.Seq+1, head.Hash, time.Now().UTC().Truncate(time.Millisecond)
		text, _ := json.Marshal(entry) // text, numbers and the present time always marshal
		head = AuditHead{entry.Seq, hashOf(string(text))}
		if _, err := tx.Exec(`INSERT INTO audit (seq, entry, hash) VALUES ($1, $2, $3)`, head.Seq, string(text), head.Hash); err != nil {
			return err
		}
	}
	_, err = tx.Exec(`UPDATE audit_head SET seq = $1, hash = $2`, head.Seq, head.Hash)
	return err
}

func hashOf(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// AuditHead is the trail's last entry.
type AuditHead struct {
	Seq  int64
	Hash string
}

// StoredEntry is an entry as it was found. Its Seq and Hash are its row's.
type StoredEntry struct {
	access.Entry
	// Intact says that its text is the one that was hashed, in the place that it was written for.
	Intact bool
}

func scanEntry(row scanner) (*StoredEntry, error) {
	var e StoredEntry
	var place AuditHead
	var text string
	err := row.Scan(&place.Seq, &text, &place.Hash)
	e.Intact = json.Unmarshal([]byte(text), &e.Entry) == nil && e.Seq == place.Seq && hashOf(text) == place.Hash
	e.Seq, e.Hash = place.Seq, place.Hash
	return &e, err
}

// EachEntry visits the entries before a Seq, newest first, until visit returns false.
func (s *Store) EachEntry(ctx context.Context, before int64, visit func(*StoredEntry) bool) error {
	return s.readSince(ctx, accessSince, func(db *sql.DB) error {
		for ctx.Err() == nil {
			page, err := all(db, scanEntry, `SELECT seq, entry, hash FROM audit WHERE seq < $1 ORDER BY seq DESC LIMIT 500`, before)
			if err != nil || len(page) == 0 || slices.ContainsFunc(page, func(e *StoredEntry) bool { return !visit(e) }) {
				return err
			}
			before = page[len(page)-1].Seq
		}
		return ctx.Err()
	})
}

// auditEnd returns the head, which is nil if it has been deleted, and the highest Seq that there was at the same moment.
func (s *Store) auditEnd(ctx context.Context) (head *AuditHead, last int64, err error) {
	head = &AuditHead{}
	err = s.readSince(ctx, accessSince, func(db *sql.DB) error {
		err := db.QueryRow(`SELECT coalesce((SELECT seq FROM audit_head), -1), coalesce((SELECT hash FROM audit_head), ''), coalesce((SELECT max(seq) FROM audit), 0)`).Scan(&head.Seq, &head.Hash, &last)
		if head.Seq < 0 {
			head = nil
		}
		return err
	})
	return head, last, err
}

// PruneAudit deletes the entries up to the notice's Pruned, and adds the notice.
func (s *Store) PruneAudit(ctx context.Context, notice access.Entry) (deleted int64, _ error) {
	err := s.write(ctx, func(tx *sql.Tx) error {
		done, err := tx.Exec(`DELETE FROM audit WHERE seq <= $1`, notice.Pruned)
		if err == nil {
			deleted, err = done.RowsAffected()
		}
		if err != nil {
			return err
		}
		return appendEntries(tx, notice)
	})
	return deleted, err
}
