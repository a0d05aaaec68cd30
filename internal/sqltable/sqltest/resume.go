package sqltest

import (
	"errors"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Running is the writer of a run that keeps positions.
type Running struct {
	connector.ResumingWriter
	Warnings fault.List
	// Rejected holds the lines of the rows that a tolerant run rejected.
	Rejected []int64

	d        *Database
	tolerant bool
}

// TryStart opens a sink for the pipeline p, by default for changes.
func (d *Database) TryStart(sink connector.Sink, request connector.OpenRequest) (*Running, error) {
	r := &Running{d: d, tolerant: request.Tolerant}
	if request.Pipeline = "p"; request.Read == "" {
		request.Read = connector.CDC
	}
	request.Warn = func(warning *fault.Error) { r.Warnings = append(r.Warnings, warning) }
	writer, err := sink.Open(d.Context(), request)
	if err != nil {
		return nil, err
	}
	d.Cleanup(func() { _ = writer.Close() }) // never fails
	r.ResumingWriter = writer.(connector.ResumingWriter)
	return r, nil
}

// Start is TryStart that must succeed.
func (d *Database) Start(settings string, request connector.OpenRequest) *Running {
	d.Helper()
	r, err := d.TryStart(d.NewSink(settings), request)
	if err != nil {
		d.Fatal(err)
	}
	return r
}

// Put writes a batch.
func (r *Running) Put(batch *record.Batch) error {
	if !r.tolerant {
		return r.Write(r.d.Context(), batch, connectortest.Fail(batch))
	}
	return r.Write(r.d.Context(), batch, func(row int, _ *fault.Error) error {
		r.Rejected = append(r.Rejected, batch.Origin.Position(row))
		return nil
	})
}

// Try writes batches and commits them with a position for each stream. After an error the writer is closed.
func (r *Running) Try(batches ...*record.Batch) (err error) {
	positions := connector.Positions{}
	for i := 0; i < len(batches) && err == nil; i++ {
		positions[batches[i].Stream], err = "here", r.Put(batches[i])
	}
	if err == nil {
		err = r.CommitAt(r.d.Context(), positions)
	}
	if err != nil {
		return errors.Join(err, r.Close())
	}
	return nil
}

// Do is Try that must succeed.
func (r *Running) Do(batches ...*record.Batch) *Running {
	r.d.Helper()
	if err := r.Try(batches...); err != nil {
		r.d.Fatal(err)
	}
	return r
}

// WantRejected fails the test unless just these lines were rejected since it was last asked.
func (r *Running) WantRejected(lines ...int64) {
	r.d.Helper()
	if slices.Sort(r.Rejected); !slices.Equal(r.Rejected, lines) {
		r.d.Errorf("rejected the lines %v, want %v", r.Rejected, lines)
	}
	r.Rejected = nil
}

const plain = `"table":"t"`

var incremental = connector.OpenRequest{Read: connector.Incremental}

func checkReplaced(d *Database) {
	d.Start(plain, incremental).Do(d.Rows("*id:int v:int | 1,1")...).Do(d.Rows("*id:int v:string | 2,wide")...)
	d.Query("vacuum")
	r := d.Start(plain, incremental).Do(d.Rows("*id:int | 3")...)
	d.Query("drop table t; create table t (id bigint primary key)")
	err := r.Try(d.Rows("*id:int | 4")...)
	if WantError(d, err, fault.SinkReplaced, "replaced", "resync"); fault.From(err, "").Stream != "rows" {
		d.Errorf("%v names no stream", err)
	}
	WantError(d, d.Start(plain, incremental).Try(d.Rows("*id:int")...), fault.SinkReplaced, "replaced")
	d.Query("drop table t")
	WantError(d, d.Start(plain, incremental).Try(d.Rows("*id:int")...), fault.SinkReplaced, "dropped")
	WantError(d, d.Rehearse(plain, connector.OpenRequest{Pipeline: "p", Read: connector.Incremental}, d.Rows("*id:int")...).Err, fault.SinkReplaced)
	d.Start(plain, connector.OpenRequest{Read: connector.Incremental, Resync: []string{"rows"}}).Do(d.Rows("*id:int | 5")...)
	d.Start(plain, incremental).Do(d.Rows("*id:int | 6")...)
	d.Want("select id from t order by 1", "5", "6")
}

func checkFencedForGood(d *Database) {
	sink := d.NewSink(plain)
	loser, err := d.TryStart(sink, incremental)
	if err != nil {
		d.Fatal(err)
	}
	loser.Do(d.Rows("id:int | 1")...)
	winner := d.Start(plain, incremental)
	WantError(d, loser.Try(d.Rows("id:int | 2")...), fault.SinkFenced)
	_, err = d.TryStart(sink, incremental)
	WantError(d, err, fault.SinkFenced)
	winner.Do(d.Rows("id:int | 3")...)
	// An epoch is not used again even if the record of it is lost.
	d.Query("delete from _penstock_positions")
	d.Start(appending, incremental)
	WantError(d, winner.Try(d.Rows("id:int | 4")...), fault.SinkFenced)
	d.Want("select id from t order by 1", "1", "3")
}

func checkOwnTable(d *Database) {
	d.Write(plain, d.Rows("id:int | 1")...)
	if strings.Contains(d.Definitions(), "_penstock") {
		d.Error("a full read has made a table of positions")
	}
	d.Start(appending, incremental).Do(d.Rows("id:int | 2")...)
	WantRows(d, d.Read(`"tables":["*"]`), `{"id":1}`, `{"id":2}`)
	WantError(d, d.TryWrite(`"table":"_penstock_positions","write":"overwrite"`, d.Rows("id:int | 1")...), fault.FieldInvalid, "own")
	d.Query("update _penstock_positions set version = 2")
	_, err := d.TryStart(d.NewSink(appending), incremental)
	WantError(d, err, fault.StoreNewer)
}

func checkAdding(d *Database) {
	d.Start(plain+`,"key":["id"]`, incremental).Do(d.Rows("a: *id:int | 1")...)
	// The rows that a new stream finds are the pipeline's own.
	r := d.Start(plain, incremental).Do(d.Rows("b: *id:int | 2")...)
	WantError(d, r.Try(d.Rows("b: *id:int | 1")...), fault.SinkRejected, "upsert")
	for _, settings := range []string{plain, overwriting} {
		var o Outcome
		if d.play(&o, d.NewSink(settings).Open, connector.OpenRequest{Adding: true}, d.Rows("id:int | "+d.Query("select max(id) + 1 from t"))); o.Err != nil {
			d.Fatal(o.Err)
		}
	}
	d.Want("select id from t order by 1", "1", "2", "3", "4")
}

func checkDriftWhileRunning(d *Database) {
	r := d.Start(plain+`,"on_drift":"fail"`, connector.OpenRequest{}).Do(d.Changes("*id:int mail:string | i,1,a")...)
	d.Query("alter table t add column age int")
	r.Do(d.Changes("*id:int mail:string age:int | i,2,b,20")...)
	renamed := d.Changes("*id:int email:string age:int | i,3,c,30")
	WantError(d, r.Try(renamed...), fault.SinkDrift, "no column")
	WantError(d, r.Warnings.Err(), fault.SinkDrift, "possible rename", `renames: {"mail": "email"}`)
	r = d.Start(plain+`,"renames":{"mail":"email"}`, connector.OpenRequest{}).Do(renamed...).Do(d.Changes("*id:int email:string age:int x:int | u,1,a,10,7")...)
	if len(r.Warnings) != 2 || !strings.Contains(r.Warnings[1].Message, `add the column "x"`) {
		d.Errorf("got the warnings %v, want one for the rename and one for x", r.Warnings)
	}
	d.Want("select id, email, age, x from t order by 1", "1|a|10|7", "2|b|20|", "3|c|30|")
}
