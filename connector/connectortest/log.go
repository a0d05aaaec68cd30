package connectortest

import (
	"errors"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// What a Log does in place of replacing rows.

func checkLogAdds(t *target) {
	t.write("", t.numbers(0, 3))
	t.write("", t.numbers(3, 5))
	request := connector.OpenRequest{Notes: Notes{}, Warn: func(*fault.Error) {}}
	t.must(stage(t.Context(), t.sink(""), request, []*record.Batch{t.numbers(5, 9)}, func(connector.Writer) error { return nil }))
	t.holds(t.numbers(0, 5))
}

func checkLogShared(t *target) {
	r := t.resume(nil)
	t.must(r.advance(0, 3))
	other := t.resume(func(request *connector.OpenRequest) { request.Pipeline = "other" })
	if len(other.Held()) > 0 {
		t.Errorf("another pipeline got the positions %v", other.Held())
	}
	t.must(errors.Join(other.put(t.numbers(3, 5)), other.commit(99), other.Close(), r.advance(5, 7), r.Close()))
	t.wantUpTo(7)
}

func checkLogResync(t *target) {
	r := t.resume(nil)
	t.must(errors.Join(r.advance(0, 5), r.Close()))
	r = t.resume(func(request *connector.OpenRequest) { request.Resync = request.Streams })
	WantCode(t, errors.Join(r.advance(0, 2), r.Close()), fault.SinkNotEmpty)
	t.wantUpTo(5)
}
