package deadletter

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/connectors"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/internal/trust"
	"github.com/penstock-io/penstock/record"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// item is a row without its id. In a change, an empty big is absent.
type item struct {
	n   int64
	big string
}

type event struct {
	op       record.Op
	id, from int64
	item
}

// history is a stand-in change log, which ends its batches and places its checkpoints differently on each read.
type history struct {
	events []event
	dice   *rand.Rand
}

func (*history) Streams() []string            { return []string{"t"} }
func (*history) ReadMode() connector.ReadMode { return connector.CDC }

func (h *history) Read(_ context.Context, request connector.ReadRequest, out connector.Output) error {
	schema, _ := record.NewSchema([]record.Field{{Name: "id", Type: record.Int}, {Name: "n", Type: record.Int}, {Name: "big"}}, "id")
	for at, _ := strconv.Atoi(string(request.From["t"])); at < len(h.events); {
		batch := record.NewBatch("t", schema, 0)
		add := func(op record.Op, values ...any) {
			for i := range batch.Columns {
				switch {
				case i >= len(values) || values[i] == "":
					batch.Columns[i].AppendAbsent()
				case i == 2:
					batch.Columns[i].AppendString(values[i].(string))
				default:
					batch.Columns[i].AppendInt(values[i].(int64))
				}
			}
			batch.Rows, batch.Changes = batch.Rows+1, append(batch.Changes, record.Change{Op: op, Position: strconv.Itoa(at / 3)})
		}
		for end := min(at+1+h.dice.IntN(5), len(h.events)); at < end; at++ {
			switch e := h.events[at]; e.op {
			case record.Truncate:
				add(e.op)
			case record.Delete:
				add(e.op, e.id)
			case record.MoveTo:
				add(record.MoveFrom, e.from)
				fallthrough
			default:
				add(e.op, e.id, e.n, e.big)
			}
		}
		if err := out.Emit(batch); err != nil {
			return err
		}
		if err := request.Sync.Checkpoint(connector.Positions{"t": connector.Position(strconv.Itoa(at))}, false); err != nil {
			return err
		}
		time.Sleep(time.Duration(h.dice.IntN(400)) * time.Millisecond)
	}
	return nil
}

// table is a stand-in sink that resumes. It refuses n = 7 while it is picky, and its commits fail where fail says so.
type table struct {
	mode      connector.WriteMode
	rows      map[int64]item
	appended  int
	positions connector.Positions
	picky     bool
	fail      func(step string) error
}

func (s *table) Mode(connector.ReadMode) connector.WriteMode { return s.mode }
func (*table) Resumes() bool                                 { return true }
func (*table) Target(record.Object) string                   { return "t" }
func (*table) Key() []string                                 { return nil }

func (s *table) Open(context.Context, connector.OpenRequest) (connector.Writer, error) {
	return &session{s, maps.Clone(s.rows), s.appended}, nil
}

type session struct {
	*table
	staged map[int64]item
	count  int
}

func (s *session) Held() connector.Positions        { return maps.Clone(s.positions) }
func (*session) Close() error                       { return nil }
func (s *session) Commit(ctx context.Context) error { return s.CommitAt(ctx, nil) }

func (s *session) Write(_ context.Context, batch *record.Batch, reject connector.Reject) error {
	ids := batch.Columns[0].Ints
	for row, id := range ids {
		next, op := item{batch.Columns[1].Ints[row], batch.Columns[2].Text(row)}, opAt(batch, row)
		switch {
		case s.picky && next.n == 7:
			if err := reject(row, fault.New(fault.SinkRejected, "seven")); err != nil {
				return err
			}
		case s.mode == connector.Append:
			s.count++
		case op == record.Truncate:
			clear(s.staged)
		case op == record.Delete:
			delete(s.staged, id)
		case op != record.MoveFrom:
			from := id
			if op == record.MoveTo {
				from = ids[row-1]
			}
			if next.big == "" {
				next.big = s.staged[from].big
			}
			delete(s.staged, from)
			s.staged[id] = next
		}
	}
	return nil
}

func (s *session) CommitAt(_ context.Context, positions connector.Positions) error {
	if err := s.fail("commit"); err != nil {
		return err
	}
	s.rows, s.appended = maps.Clone(s.staged), s.count
	maps.Copy(s.positions, positions)
	return s.fail("reply")
}

// rig runs the real engine, transforms and store between the stand-ins.
type rig struct {
	*testing.T
	records *store.Store
	source  *history
	sink    *table
	reading engine.Reading
}

func newRig(t *testing.T, mode connector.WriteMode, seed uint64) *rig {
	records, err := store.New("", store.Memory)
	must(t, err)
	t.Cleanup(func() { must(t, records.Close()) })
	return &rig{T: t, records: records, source: &history{dice: rand.New(rand.NewPCG(seed, 1))},
		sink: &table{mode: mode, rows: map[int64]item{}, positions: connector.Positions{}, picky: true, fail: func(string) error { return nil }}}
}

func (r *rig) run(config string, replay *Selection) error {
	r.Helper()
	pipeline, findings := spec.Load(r.Context(), "name: p\nsource: {type: generator}\nsink: {type: log}\nretry: {attempts: 50}\n"+config,
		spec.Options{Catalog: connectors.Catalog(), Policy: &trust.Policy{Trusted: true}})
	must(r.T, findings.Err())
	lane, panel := pipeline.Graph.Lanes[0], engine.NewPanel(&pipeline.Graph)
	lane.Feeds[0].Source, lane.Sink = r.source, r.sink
	meter := panel.Of(lane)
	err := lane.Run(r.Context(), engine.RunRequest{Notes: r.records.Notes(pipeline.Name), Letters: New(pipeline, r.records, panel, replay).Keeper(lane), ReplayOnly: replay != nil}, meter)
	r.reading = meter.Reading()
	return err
}

func (r *rig) replay(config string, names ...string) error {
	chosen, err := Select(r.Context(), r.records.Letters("p"), names)
	must(r.T, err)
	return r.run(config, chosen)
}

func (r *rig) letters() (letters []*Letter) {
	must(r.T, Each(r.Context(), r.records.Letters("p"), 0, func(l *Letter) bool {
		letters = append(letters, l)
		return true
	}))
	return letters
}

func (r *rig) equal(got, want any) {
	r.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.Fatalf("got %v, want %v, after %v", got, want, r.source.events)
	}
}

func (r *rig) failSometimes(seed uint64) {
	dice := rand.New(rand.NewPCG(seed, 2))
	r.sink.fail = func(string) error {
		return map[bool]error{true: fault.New(fault.SinkUnreachable, "gone")}[dice.IntN(5) == 0]
	}
}

const (
	checked = "transforms: [{type: check, that: n != 13}]\n"
	roomy   = "dlq: {max: 1000}\n"
)

// changeIn makes a random change to the source's table, and returns it.
func changeIn(source map[int64]item, dice *rand.Rand, values []int64) event {
	e := event{op: record.Update, id: dice.Int64N(6), item: item{values[dice.IntN(len(values))], fmt.Sprint("big", dice.IntN(1000))}}
	before, exists := source[e.id]
	switch roll := dice.IntN(60); {
	case roll == 0:
		clear(source)
		return event{op: record.Truncate}
	case !exists:
		e.op = record.Insert
	case roll < 10:
		delete(source, e.id)
		return event{op: record.Delete, id: e.id}
	case roll < 25:
		to := dice.Int64N(9)
		if _, taken := source[to]; !taken {
			delete(source, e.id)
			e.op, e.from, e.id = record.MoveTo, e.id, to
		}
	}
	if source[e.id] = e.item; exists && dice.IntN(3) > 0 {
		source[e.id], e.big = item{e.n, before.big}, ""
	}
	return e
}

func TestAfterAReplayTheSinkIsTheSourceWhateverWasRefusedOrFailed(t *testing.T) {
	const seeds = 200
	whole := 0
	for seed := range uint64(seeds) {
		synctest.Test(t, func(t *testing.T) {
			r, dice, source := newRig(t, connector.Upsert, seed), rand.New(rand.NewPCG(seed, 3)), map[int64]item{}
			r.failSometimes(seed)
			for _, round := range []struct {
				dlq    string
				values []int64
			}{{roomy, []int64{1, 2, 7, 13}}, {"", []int64{3, 4}}, {roomy, []int64{5, 7, 13}}} {
				for range dice.IntN(14) {
					r.source.events = append(r.source.events, changeIn(source, dice, round.values))
				}
				must(t, r.run(checked+round.dlq, nil))
				if dice.IntN(3) == 0 {
					r.sink.fail = func(string) error { return nil }
					must(t, r.replay(checked))
					r.failSometimes(seed)
				}
			}
			r.sink.picky = false
			r.sink.fail = func(string) error { return nil }
			positions := maps.Clone(r.sink.positions)
			must(t, r.replay(""))
			r.equal(r.sink.positions, positions)
			// Only a move whose old key was used again can be left, and it says so.
			if left := r.letters(); len(left) > 0 {
				r.equal(slices.ContainsFunc(left, func(l *Letter) bool { return l.Outdated && l.Held != nil }), true)
				return
			}
			whole++
			r.equal(r.sink.rows, source)
		})
	}
	if whole < seeds*8/10 {
		t.Errorf("only %d of %d histories could be replayed whole", whole, seeds)
	}
}

func TestRetriesNeitherDoubleNorLoseALetter(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, connector.Append, seed)
			r.failSometimes(seed)
			for i := range int64(30) {
				r.source.events = append(r.source.events, event{op: record.Insert, id: 1, item: item{[]int64{1, 7, 13}[i%3], "same"}})
			}
			must(t, r.run(checked+roomy, nil))
			r.equal([]any{len(r.letters()), r.sink.appended, r.reading.Streams[0].Counts}, "[20 10 {30 10 0 20}]")
			r.equal(slices.ContainsFunc(r.letters(), (*Letter).Unconfirmed), false)
		})
	}
}

func TestAFullQueueStopsTheStreamAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, connector.Upsert, 1)
		for id := range int64(20) {
			r.source.events = append(r.source.events, event{op: record.Insert, id: id, item: item{7 * (id % 2), "x"}})
		}
		r.equal(fault.From(r.run("dlq: {max: 9}", nil), fault.Internal).Code, fault.DLQFull)
		r.equal(len(r.letters()) <= 9, true)
		must(t, r.run("dlq: {max: 10}", nil))
		r.equal([]int{len(r.letters()), len(r.sink.rows)}, "[10 10]")
	})
}

func TestAnAppendedLetterInDoubtIsReplayedOnlyByName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, connector.Append, 1)
		r.source.events = []event{{op: record.Insert, id: 1, item: item{7, "x"}}}
		must(t, r.run(roomy, nil))
		r.sink.picky, r.sink.fail = false, func(step string) error {
			return map[string]error{"reply": fault.New(fault.SinkUnreachable, "gone")}[step]
		}
		must(t, r.replay(""))
		r.sink.fail = func(string) error { return nil }
		must(t, r.replay(""))
		r.equal([]any{r.sink.appended, r.letters()[0].Unconfirmed(), r.reading.Warnings[0].Code}, []any{1, true, fault.DLQHeld})
		must(t, r.replay("", "dl_1"))
		r.equal([]int{r.sink.appended, len(r.letters())}, "[2 0]")
	})
}

func TestANamedLetterIsNotAppendedAgainByARetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, connector.Append, 1)
		r.source.events = []event{{op: record.Insert, id: 1, item: item{7, "x"}}}
		must(t, r.run(roomy, nil))
		r.sink.picky, r.sink.fail = false, func(step string) error {
			if step == "reply" && r.sink.appended == 1 {
				return fault.New(fault.SinkUnreachable, "gone")
			}
			return nil
		}
		must(t, r.replay("", "dl_1"))
		if r.equal([]int{r.sink.appended, len(r.letters())}, "[1 1]"); !t.Failed() {
			r.equal([]any{r.letters()[0].Unconfirmed(), r.reading.Warnings[0].Code}, []any{true, fault.DLQHeld})
		}
	})
}

func TestACommitWithoutLettersLeavesTheStoreAlone(t *testing.T) {
	records, err := store.New(t.TempDir(), "sqlite:/dev/null/cannot-be-made.db")
	must(t, err)
	lane := &engine.Lane{Feeds: []*engine.Feed{{Reader: &engine.Reader{Source: &history{}}}}, Sink: &table{}}
	k := New(&spec.Pipeline{Name: "p"}, records, &engine.Panel{}, nil).Keeper(lane)
	k.held = connector.Positions{}
	must(t, k.Prepare(t.Context(), connector.Positions{"t": "1"}))
	must(t, k.Committed(t.Context()))
	if err := k.stored.Stage(t.Context(), nil, nil, nil); err == nil {
		t.Error("the store can be written, so this proves nothing")
	}
}
