package sqltable

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

const (
	positionVersion = 1
	positionKind    = "cursor"
)

// position is how far an incremental read has got. Its values are spelt by the dialect, and nil while there is none.
type position struct {
	Version int    `json:"v"`
	Kind    string `json:"kind"`
	// Source is a digest, because what it is made of may be an address or a query.
	Source string        `json:"source"`
	Cursor []typedColumn `json:"cursor"`
	// Rows up to Floor are never looked at again. Those above it and up to Top are, and so are those without a value.
	Floor *string `json:"floor,omitempty"`
	Top   *string `json:"top,omitempty"`
	// Seen holds the hashes of such rows that were sent, and Ahead those of rows from the future, which do not move Top.
	Seen  []byte `json:"seen,omitempty"`
	Ahead []byte `json:"ahead,omitempty"`
	// Hashed names the columns that the hashes cover.
	Hashed  []string      `json:"hashed"`
	Columns []typedColumn `json:"columns"`
	// Stale names the columns that changed in rows that had been sent.
	Stale []string `json:"stale,omitempty"`
}

type typedColumn struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

func (c typedColumn) String() string { return fault.Quote(c.Name) + " (" + c.Type + ")" }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

func (p position) encode() connector.Position {
	text, _ := json.Marshal(p) // text and bytes always marshal
	return connector.Position(text)
}

// resume returns the stored position, if it is one of the same rows as this one, which is at their beginning.
func (p position) resume(stream string, stored connector.Position) (position, error) {
	if stored == "" {
		return p, nil
	}
	replaced := func(format string, args ...any) (position, error) {
		return p, fault.New(fault.SourceReplaced, "the position of %s %s", stream, fmt.Sprintf(format, args...)).
			Suggest("Undo that change, or run with resync to copy the stream again.")
	}
	var held position
	err := json.Unmarshal([]byte(stored), &held)
	switch {
	case held.Kind == positionKind && held.Version > positionVersion:
		return p, fault.New(fault.StoreNewer, "the position of %s was written by a later version of Penstock", stream).Suggest("Upgrade Penstock.")
	case err != nil || held.Kind != positionKind || (len(held.Seen)|len(held.Ahead))%hashBytes != 0:
		return replaced("is not that of an incremental read of a database")
	case held.Source != p.Source:
		return replaced("belongs to another database, table or query")
	case !slices.Equal(held.Cursor, p.Cursor):
		return replaced("is by %s, not by %s", List(held.Cursor, ", ", typedColumn.String), List(p.Cursor, ", ", typedColumn.String))
	}
	return held, nil
}

const hashBytes = 8

// packHashes sorts them, so that the same rows give the same position in whatever order ties came.
func packHashes(lists ...[]uint64) []byte {
	hashes := slices.Concat(lists...)
	slices.Sort(hashes)
	packed := make([]byte, 0, hashBytes*len(hashes))
	for _, hash := range hashes {
		packed = binary.BigEndian.AppendUint64(packed, hash)
	}
	return packed
}
