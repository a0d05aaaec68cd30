// Package formattest gives the formats' tests files in memory.
package formattest

import (
	"bytes"
	"io"

	"github.com/penstock-io/penstock/internal/format"
)

// Input returns a file with this content.
func Input(name string, data []byte) format.Input { return input{name, data} }

// Settings returns the defaults.
func Settings() format.ReadSettings { return format.DefaultReadSettings() }

type input struct {
	name string
	data []byte
}

func (i input) Name() string                         { return i.name }
func (i input) Open() (io.ReadCloser, error)         { return open{bytes.NewReader(i.data)}, nil }
func (i input) OpenAt() (format.RandomAccess, error) { return open{bytes.NewReader(i.data)}, nil }

type open struct{ *bytes.Reader }

func (open) Close() error { return nil }
