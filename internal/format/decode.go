package format

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// textDecoder leaves UTF-8 untouched, so that invalid bytes are reported rather than replaced.
func textDecoder(name string) (transform.Transformer, error) {
	encoding, err := htmlindex.Get(cmp.Or(name, "utf-8"))
	if err != nil || encoding == unicode.UTF8 {
		return transform.Nop, err
	}
	return encoding.NewDecoder(), nil
}

// WithText calls use with the input's text in UTF-8, without a byte order mark.
func WithText(input Input, encoding string, use func(text io.Reader) error) error {
	decoder, err := textDecoder(encoding)
	if err != nil {
		return err
	}
	file, err := input.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	text := bufio.NewReader(file)
	first, err := text.Peek(len(ByteOrderMark))
	if err != nil && !errors.Is(err, io.EOF) {
		return ReadFailure(input.Name(), err)
	}
	// Even a decoder that changes nothing copies every byte twice. No byte order mark starts with ASCII.
	if string(first) == ByteOrderMark {
		_, _ = text.Discard(len(first)) // they are in the buffer
	} else if decoder != transform.Nop || len(first) == 0 || first[0] >= utf8.RuneSelf {
		return use(transform.NewReader(text, unicode.BOMOverride(decoder)))
	}
	if seekable, able := file.(io.ReadSeeker); able {
		return use(seekingText{text, seekable})
	}
	return use(text)
}

type seekingText struct {
	*bufio.Reader
	file io.ReadSeeker
}

func (s seekingText) Seek(offset int64, whence int) (int64, error) {
	if whence == io.SeekCurrent {
		offset -= int64(s.Buffered())
	}
	s.Reset(s.file)
	return s.file.Seek(offset, whence)
}
