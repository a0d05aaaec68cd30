package sqltable

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/record"
)

// rowHasher identifies a batch's rows by their values.
type rowHasher struct {
	columns []record.Column
	text    []byte
}

// newRowHasher sees masked columns as the pipeline does, so a hash confirms no guess at what they hide.
// It leaves out the names that the batch lacks.
func newRowHasher(env *connector.Env, object record.Object, batch *record.Batch, names []string) *rowHasher {
	h := &rowHasher{}
	for _, name := range names {
		if i := batch.Schema.Index(name); i >= 0 {
			h.columns = append(h.columns, env.Masked(object, name, &batch.Columns[i]))
		}
	}
	return h
}

func (h *rowHasher) hash(row int) uint64 {
	h.text = h.text[:0]
	for i := range h.columns {
		// Each value is followed by its length, counted from 1 to tell it from NULL.
		start, length := len(h.text), 0
		if column := &h.columns[i]; !column.IsNull(row) {
			h.text = column.AppendText(h.text, row)
			length = 1 + len(h.text) - start
		}
		h.text = binary.BigEndian.AppendUint32(h.text, uint32(length))
	}
	sum := sha256.Sum256(h.text)
	return binary.BigEndian.Uint64(sum[:])
}

// sentRows holds the hashes of rows that were sent earlier. Equal rows have one each.
type sentRows struct {
	hashes []uint64
	// met counts, at the first of equal hashes, the rows that have been met again.
	met   []uint32
	unmet int
}

func unpackHashes(packed []byte) *sentRows {
	s := &sentRows{unmet: len(packed) / hashBytes}
	s.hashes, s.met = make([]uint64, s.unmet), make([]uint32, s.unmet)
	for i := range s.hashes {
		s.hashes[i] = binary.BigEndian.Uint64(packed[i*hashBytes:])
	}
	return s
}

// meet reports whether such a row was sent and has not been met yet.
func (s *sentRows) meet(hash uint64) bool {
	first, found := slices.BinarySearch(s.hashes, hash)
	if !found {
		return false
	}
	if next := first + int(s.met[first]); next == len(s.hashes) || s.hashes[next] != hash {
		return false
	}
	s.met[first]++
	s.unmet--
	return true
}

// rest lists those that have not been met.
func (s *sentRows) rest() (hashes []uint64) {
	for i := 0; i < len(s.hashes); i++ {
		if s.met[i] > 0 {
			i += int(s.met[i]) - 1
		} else {
			hashes = append(hashes, s.hashes[i])
		}
	}
	return hashes
}
