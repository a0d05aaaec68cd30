// Package wire is the protocol between Penstock and its plugins, which docs/plugin-protocol.md describes.
// It imports only the public packages, since a plugin is built with it.
package wire

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

const (
	// Version is the only one so far.
	Version = 1
	// Variable tells a plugin the highest that its host speaks.
	Variable = "PENSTOCK_PLUGIN_PROTOCOL"

	magic      = "PSK"
	leadBytes  = 16
	maxHeader  = 16 << 20
	maxBody    = record.MaxRowBytes + 64<<20
	bufferSize = 64 << 10
)

// Frame is a message, with at most one batch.
type Frame struct {
	Type   Type
	Value  json.RawMessage
	Errors fault.List
	Batch  *record.Batch
}

type header struct {
	Type   Type            `json:"type"`
	Value  json.RawMessage `json:"value,omitempty"`
	Errors fault.List      `json:"errors,omitempty"`
	Batch  *batchHeader    `json:"batch,omitempty"`
}

// New takes nil for no value.
func New(kind Type, value any) Frame {
	frame := Frame{Type: kind}
	if value != nil {
		frame.Value, _ = json.Marshal(value) // each of this package's types marshals
	}
	return frame
}

// With adds a batch, which may be nil.
func (f Frame) With(batch *record.Batch) Frame {
	f.Batch = batch
	return f
}

// Failing adds an error, which may be nil.
func (f Frame) Failing(err error, fallback fault.Code) Frame {
	f.Errors.Add(err, fallback)
	return f
}

// Err is nil unless the frame has errors.
func (f Frame) Err() error {
	if len(f.Errors) == 1 {
		return f.Errors[0]
	} else if len(f.Errors) > 1 {
		return f.Errors
	}
	return nil
}

// Read fills in a pointer to the type that goes with the frame's. Without a value it leaves it as it is.
func (f Frame) Read(value any) error {
	if f.Value == nil || value == nil {
		return nil
	} else if err := json.Unmarshal(f.Value, value); err != nil {
		return Violate("a %s message that cannot be read: %v", f.Type, err)
	}
	return nil
}

// Violation is something that the protocol does not allow. It reads on from "it sent".
type Violation struct{ what string }

func (v Violation) Error() string { return v.what }

// Violate makes one.
func Violate(format string, args ...any) error { return Violation{fmt.Sprintf(format, args...)} }

// OtherVersion is a frame of a version that is not spoken here.
type OtherVersion byte

func (v OtherVersion) Error() string {
	return fmt.Sprintf("it speaks version %d of the protocol, not %d", v, Version)
}

// Conn may be sent on by several goroutines, and received from by one.
type Conn struct {
	// Limit, if it is set, bounds a frame that is received.
	Limit int

	in     *bufio.Reader
	schema cachedSchema

	sending sync.Mutex
	out     io.Writer
	room    []byte
}

// NewConn does no I/O.
func NewConn(in io.Reader, out io.Writer) *Conn {
	return &Conn{in: bufio.NewReaderSize(in, bufferSize), out: out}
}

// Send returns a Violation for a frame that it cannot spell, and then has sent nothing.
func (c *Conn) Send(frame Frame) (err error) {
	c.sending.Lock()
	defer c.sending.Unlock()
	head := header{Type: frame.Type, Value: frame.Value, Errors: frame.Errors}
	if frame.Batch != nil {
		if head.Batch, err = headerOf(frame.Batch); err != nil {
			return err
		}
	}
	text, _ := json.Marshal(head) // its parts have been marshalled before, or are plain
	bytes := append(append(c.room[:0], make([]byte, leadBytes)...), text...)
	if frame.Batch != nil {
		bytes = appendBody(bytes, frame.Batch)
	}
	body := len(bytes) - leadBytes - len(text)
	if len(text) > maxHeader || body > maxBody {
		return Violate("a message of %d bytes, which is too large", len(bytes))
	}
	copy(bytes, magic)
	bytes[len(magic)] = '0' + Version
	order.PutUint32(bytes[4:], uint32(len(text)))
	order.PutUint32(bytes[8:], uint32(body))
	order.PutUint32(bytes[12:], crc32.ChecksumIEEE(bytes[leadBytes:]))
	if cap(bytes) <= 16*record.BatchBytes {
		c.room = bytes
	}
	_, err = c.out.Write(bytes)
	return err
}

var order = binary.LittleEndian

// Receive returns a Violation, an OtherVersion, or the reader's own error.
func (c *Conn) Receive() (frame Frame, _ error) {
	for i := 1; i <= len(magic); i++ {
		if start, err := c.in.Peek(i); err != nil {
			return frame, err
		} else if start[i-1] != magic[i-1] {
			stray, _ := c.in.Peek(c.in.Buffered()) // they are there
			return frame, Violate("%s where a message should start", firstLine(stray))
		}
	}
	var lead [leadBytes]byte
	if _, err := io.ReadFull(c.in, lead[:]); err != nil {
		return frame, err
	} else if version := lead[len(magic)] - '0'; version != Version {
		return frame, OtherVersion(version)
	}
	headerBytes, bodyBytes := int64(order.Uint32(lead[4:])), int64(order.Uint32(lead[8:]))
	if headerBytes > maxHeader || bodyBytes > maxBody || (c.Limit > 0 && headerBytes+bodyBytes > int64(c.Limit)) {
		return frame, Violate("a message of %d bytes, which is too large", headerBytes+bodyBytes)
	}
	bytes := make([]byte, headerBytes+bodyBytes)
	if _, err := io.ReadFull(c.in, bytes); err != nil {
		return frame, err
	} else if crc32.ChecksumIEEE(bytes) != order.Uint32(lead[12:]) {
		return frame, Violate("a message whose checksum is wrong")
	}
	var head header
	err := json.Unmarshal(bytes[:headerBytes], &head)
	if err == nil && slices.ContainsFunc(head.Errors, func(e *fault.Error) bool { return e == nil || e.Code == "" || e.Message == "" }) {
		err = errors.New("an error lacks its code or its message")
	}
	if err != nil {
		return frame, Violate("a message that cannot be read: %v", err)
	}
	if frame = (Frame{Type: head.Type, Value: head.Value, Errors: head.Errors}); head.Batch != nil {
		frame.Batch, err = head.Batch.read(bytes[headerBytes:], &c.schema)
	}
	return frame, err
}

// firstLine is not cut within a word, since half a secret would not be known for one.
func firstLine(stray []byte) string {
	const longest = 200
	line, _, _ := strings.Cut(string(stray), "\n")
	if len(line) > longest {
		line = line[:max(strings.LastIndexByte(line[:longest], ' '), 0)] + "…"
	}
	return strconv.Quote(line)
}
