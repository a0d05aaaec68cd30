package connectortest

import (
	"errors"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// able returns the connector's optional side, or skips the check.
func able[T any](t *target, built any) T {
	side, has := built.(T)
	if !has {
		t.Skip("the connector does not offer it")
	}
	return side
}

func twoRows(t *target) *record.Batch {
	return Batch(t, "id:int name:string", []any{1, "ann"}, []any{2, "bob"})
}

func (t *target) discover(request connector.DiscoverRequest) (streams []connector.Stream, _ error) {
	err := able[connector.Discoverer](t, t.source()).Discover(t.Context(), request, func(stream connector.Stream) bool {
		streams = append(streams, stream)
		return true
	})
	return streams, err
}

func checkDiscover(t *target) {
	t.write("", twoRows(t))
	streams, err := t.discover(connector.DiscoverRequest{Selected: true})
	read, readErr := Read(t.Context(), t.source())
	if err = errors.Join(err, readErr); err != nil || len(streams) != 1 {
		t.Fatalf("got %+v, %v", streams, err)
	}
	stream, batch := streams[0], read.Batches[0]
	if stream.Problem != nil || stream.Name != batch.Stream || !slices.Equal(stream.Fields, batch.Schema.Fields) || !slices.Equal(stream.Key, batch.Schema.Key) {
		t.Errorf("discovered %+v, but read %s with %+v", stream, batch.Stream, batch.Schema)
	}
	if batch.Origin.Object == nil {
		t.Error("the batch does not say which object it is from, so no mask could name it")
	}
	if streams, err := t.discover(connector.DiscoverRequest{Wanted: func(record.Object) bool { return false }}); err != nil || len(streams) > 0 {
		t.Errorf("described what was not wanted: %+v, %v", streams, err)
	}
}

func (t *target) rehearse(more string, batch *record.Batch) (actions []connector.Action, _ error) {
	request := connector.OpenRequest{Notes: Notes{}, Warn: func(*fault.Error) {}}
	writer, err := able[connector.Rehearser](t, t.sink(more)).Rehearse(t.Context(), request, func(effect connector.Effect) {
		if actions = append(actions, effect.Action); effect.Action == connector.RemoveRows && (effect.Rows == nil || *effect.Rows != 2) {
			t.Errorf("two rows would be removed, not: %+v", effect)
		}
	})
	if err != nil {
		return nil, err
	}
	if err = writer.Write(t.Context(), batch, Fail(batch)); err == nil {
		err = writer.Commit(t.Context())
	}
	return actions, errors.Join(err, writer.Close())
}

func checkRehearse(t *target) {
	other := Batch(t, "id:int name:string", []any{3, "cy"})
	if !t.suite.writes() {
		t.Skip("there is no sink")
	} else if t.suite.Sends {
		_, err := t.rehearse("", other)
		t.must(err)
		checkMissing(t)
		return
	}
	if actions, err := t.rehearse("", other); err != nil || !slices.ContainsFunc(actions, func(a connector.Action) bool { return a == connector.CreateTable || a == connector.CreateFile }) {
		t.Errorf("a new target: %v, %v", actions, err)
	}
	checkMissing(t)

	if t.write("", twoRows(t)); t.suite.Log {
		if actions, err := t.rehearse("", other); err != nil || len(actions) > 0 {
			t.Errorf("an append: %v, %v", actions, err)
		}
		t.holds(twoRows(t))
		return
	}
	if actions, err := t.rehearse(overwriting, other); err != nil || !slices.Contains(actions, connector.RemoveRows) {
		t.Errorf("an overwrite: %v, %v", actions, err)
	}
	if actions, err := t.rehearse(appending, other); err != nil || len(actions) > 0 {
		t.Errorf("an append: %v, %v", actions, err)
	}
	_, err := t.rehearse("", other)
	WantCode(t, err, fault.SinkNotEmpty)
	_, err = t.rehearse(overwriting, other.Slice(0, 0))
	WantCode(t, err, fault.SinkEmpty)
	t.holds(twoRows(t))
}

func failures(t *target, built any) (failed fault.List) {
	checks := able[connector.Checker](t, built).Check(t.Context(), []record.Object{{Name: twoRows(t).Stream}})
	if len(checks) == 0 {
		t.Error("nothing was checked")
	}
	for _, check := range checks {
		if check.Problem != nil {
			failed = append(failed, check.Problem)
		}
	}
	return failed.Errors()
}

func checkChecks(t *target) {
	var failed fault.List
	if t.suite.writes() {
		failed = failures(t, t.sink(""))
	}
	if t.suite.reads() {
		WantCode(t, failures(t, t.source()).Err(), fault.SourceNotFound)
	}
	t.write("", twoRows(t))
	if t.suite.reads() {
		failed = append(failed, failures(t, t.source())...)
	}
	if t.suite.writes() {
		failed = append(failed, failures(t, t.sink(t.replacing()))...)
	}
	if len(failed) > 0 {
		t.Error(failed)
	}
}

// replacing is what a sink needs to write to a target that has rows.
func (t *target) replacing() string {
	if t.suite.Sends || t.suite.Log {
		return ""
	}
	return overwriting
}

// noObjects is a screen that admits no table or file, and refuses nothing else.
type noObjects struct{}

func (noObjects) Path(string) (string, *fault.Error)         { return "", nil }
func (noObjects) Peer(connector.Peer) *fault.Error           { return nil }
func (noObjects) Privilege(connector.Privilege) *fault.Error { return nil }
func (noObjects) Cursor(record.Object, string) *fault.Error  { return nil }
func (noObjects) Masked(_ record.Object, _ string, values *record.Column) record.Column {
	return *values
}
func (noObjects) Object(record.Object) *fault.Error {
	return fault.New(fault.TrustStream, "not offered")
}

func checkAdmit(t *target) {
	t.write("", twoRows(t))
	t.env.Screen = noObjects{}
	if t.suite.writes() {
		WantCode(t, t.try(t.replacing(), twoRows(t).Slice(0, 1)), fault.TrustStream)
	}
	if t.suite.reads() {
		_, err := Read(t.Context(), t.source())
		WantCode(t, err, fault.TrustStream)
		if streams, _ := t.discover(connector.DiscoverRequest{}); len(streams) > 0 {
			t.Errorf("discovered %+v", streams)
		}
	}
	t.env.Screen = nil
	t.holds(twoRows(t))
}
