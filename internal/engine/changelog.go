package engine

import "github.com/penstock-io/penstock/record"

// forSink returns the same rows, in the form that the sink's write mode takes.
func (p *Plan) forSink(batch *record.Batch) *record.Batch { return batch }
