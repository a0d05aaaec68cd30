package format

import (
	"errors"
	"hash/crc32"
	"io"
)

// MarkBytes is how much of each end a Mark covers.
const MarkBytes = 32 << 10

// Mark recognises the first Length bytes of a file by both their ends, whatever the file is called and wherever it is moved.
type Mark struct {
	Length int64  `json:"n,omitempty"`
	Head   uint32 `json:"h,omitempty"`
	Tail   uint32 `json:"t,omitempty"`
}

// MarkOf reads up to length bytes. The mark is shorter if there are fewer.
func MarkOf(r io.Reader, length int64) (Mark, error) {
	var m marker
	err := m.pass(r, length)
	return m.mark(), err
}

// marker works out the Mark of what is written to it.
type marker struct {
	length int64
	head   uint32
	tail   []byte
}

func (m *marker) Write(p []byte) (int, error) {
	if room := MarkBytes - m.length; room > 0 {
		m.head = crc32.Update(m.head, crc32.IEEETable, p[:min(int64(len(p)), room)])
	}
	m.length += int64(len(p))
	last := p[max(len(p)-MarkBytes, 0):]
	m.tail = append(m.tail[:copy(m.tail, m.tail[max(len(m.tail)+len(last)-MarkBytes, 0):])], last...)
	return len(p), nil
}

// The two checksums are unlike, because in a short file they are of the same bytes.
func (m *marker) mark() Mark {
	return Mark{m.length, m.head, crc32.Checksum(m.tail, crc32.MakeTable(crc32.Castagnoli))}
}

func (m *marker) endsWith(c byte) bool { return len(m.tail) > 0 && m.tail[len(m.tail)-1] == c }

// pass reads the first length bytes, without their middle if r can seek.
func (m *marker) pass(r io.Reader, length int64) error {
	_, err := io.CopyN(m, r, min(length, MarkBytes))
	if seeker, able := r.(io.Seeker); able && err == nil && length > 2*MarkBytes {
		_, err = seeker.Seek(length-2*MarkBytes, io.SeekCurrent)
		m.length = length - MarkBytes
	}
	if err == nil {
		_, err = io.CopyN(m, r, length-m.length)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
