package files

import (
	"errors"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Emitter is an Output that heeds only the batches.
type Emitter func(*record.Batch) error

// Emit calls it.
func (e Emitter) Emit(batch *record.Batch) error { return e(batch) }

// Progress does nothing.
func (Emitter) Progress(float64) {}

// Warn does nothing.
func (Emitter) Warn(*fault.Error) {}

// through is an Output with another Emit.
type through struct {
	connector.Output
	Emitter Emitter
}

// Emit calls the Emitter.
func (t through) Emit(batch *record.Batch) error { return t.Emitter(batch) }

// ErrEnough is for an Output that stops a read.
var ErrEnough = errors.New("enough has been read")

// partial is an Output for a read that is only a part of the whole.
type partial struct{ connector.Output }

func (partial) Progress(float64) {}
