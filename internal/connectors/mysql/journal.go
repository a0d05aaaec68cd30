package mysql

import (
	"errors"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
)

// The most bytes that a journal keeps in memory, and in all. Tests lower them.
var mostInMemory, mostJournalled int64 = 4 << 20, 1 << 30

// journal holds the statements of a transaction.
type journal struct {
	entries []entry
	// The bytes of the first entries are in file, and those of the rest in recent.
	file    *files.Scratch
	written int64
	recent  []byte
	// lost says that it has grown too large for them to be kept, or that there was no room.
	lost bool
}

// entry has the lengths of some statements, and of the file that they load.
type entry struct{ statements, file int }

func (j *journal) empty() bool { return len(j.entries) == 0 && !j.lost }

func (j *journal) add(statements, file []byte) {
	if j.lost || len(statements) == 0 {
		return
	}
	j.entries, j.recent = append(j.entries, entry{len(statements), len(file)}), append(append(j.recent, statements...), file...)
	if int64(len(j.recent)) < mostInMemory {
		return
	}
	var err error
	if j.file == nil {
		j.file, err = files.NewScratch()
	}
	if err == nil {
		_, err = j.file.Write(j.recent)
	}
	if j.written, j.recent = j.written+int64(len(j.recent)), j.recent[:0]; err != nil || j.written > mostJournalled {
		j.reset()
		j.lost = true
	}
}

func (j *journal) replay(do func(statements, file []byte) error) error {
	if j.lost {
		return fault.New(fault.Internal, "rows were rolled back that cannot be written again")
	}
	var at int64
	for _, e := range j.entries {
		both := make([]byte, e.statements+e.file)
		if at >= j.written {
			copy(both, j.recent[at-j.written:])
		} else if _, err := j.file.ReadAt(both, at); err != nil {
			return fault.New(fault.SinkFailed, "could not read a temporary file: %v", errors.Unwrap(err))
		}
		if err := do(both[:e.statements], both[e.statements:]); err != nil {
			return err
		}
		at += int64(len(both))
	}
	return nil
}

func (j *journal) reset() {
	if j.file != nil {
		_ = j.file.Close() // nothing in it is wanted
	}
	*j = journal{}
}
