package format

import (
	"bytes"
	"io"
)

// Memory is an Input that is only in memory.
type Memory struct {
	File string
	Data []byte
}

// Name is the File.
func (m Memory) Name() string { return m.File }

// Open reads it from the start.
func (m Memory) Open() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(m.Data)), nil }

// OpenAt gives random access.
func (m Memory) OpenAt() (RandomAccess, error) {
	return Section{io.NewSectionReader(bytes.NewReader(m.Data), 0, int64(len(m.Data))), io.NopCloser(nil)}, nil
}
