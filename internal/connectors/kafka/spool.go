package kafka

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/klauspost/compress/s2"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
)

// spooled is a message or, if it clears, the value that goes before each tombstone that empties its topic.
type spooled struct {
	topic  string
	body   []byte
	clears bool
}

// spool keeps a commit's messages: the latest in memory, and those before them in a temporary file.
type spool struct {
	latest []byte
	file   *files.Scratch
	packer *s2.Writer
}

// An item starts with whether it clears, and the lengths of its topic's name and of its body.
const itemHeader = 6

func spoolFailure(err error) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.SinkFailed, "cannot keep the messages of a commit in a temporary file: %v", err).Suggest("Make room in TMPDIR, or set it to a larger disk.")
}

func (s *spool) empty() bool { return len(s.latest) == 0 && s.file == nil }

func (s *spool) add(item spooled) (err error) {
	const inMemory = 4 << 20
	header := [itemHeader]byte{1: byte(len(item.topic))}
	if binary.BigEndian.PutUint32(header[2:], uint32(len(item.body))); item.clears {
		header[0] = 1
	}
	if s.latest = append(append(append(s.latest, header[:]...), item.topic...), item.body...); len(s.latest) < inMemory {
		return nil
	}
	if s.file == nil {
		if s.file, err = files.NewScratch(); err != nil {
			return spoolFailure(err)
		}
		s.packer = s2.NewWriter(s.file, s2.WriterConcurrency(1))
	}
	_, err = s.packer.Write(s.latest)
	s.latest = s.latest[:0]
	return spoolFailure(err)
}

// drain hands on every item, for good, and empties the spool.
func (s *spool) drain(take func(spooled) error) error {
	defer s.discard()
	var all io.Reader = bytes.NewReader(s.latest)
	if s.file != nil {
		closed := s.packer.Close()
		if _, err := s.file.Seek(0, io.SeekStart); err != nil || closed != nil {
			return spoolFailure(errors.Join(err, closed))
		}
		all = bufio.NewReader(io.MultiReader(s2.NewReader(s.file), all))
	}
	for header := make([]byte, itemHeader); ; {
		if _, err := io.ReadFull(all, header); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return spoolFailure(err)
		}
		item := make([]byte, int(header[1])+int(binary.BigEndian.Uint32(header[2:])))
		if _, err := io.ReadFull(all, item); err != nil {
			return spoolFailure(err)
		} else if err := take(spooled{string(item[:header[1]]), item[header[1]:], header[0] == 1}); err != nil {
			return err
		}
	}
}

func (s *spool) discard() {
	if s.latest = s.latest[:0]; s.file != nil {
		_ = s.file.Close() // nothing in it is wanted
		s.file, s.packer = nil, nil
	}
}
