package connectortest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Suite checks a sink and the source that reads back what it wrote, or either one alone.
type Suite struct {
	Source connector.Definition[connector.Source]
	Sink   connector.Definition[connector.Sink]
	// Target returns settings, as the members of a JSON object, by which both the
	// source and the sink reach a new place that does not exist yet.
	Target func(t *testing.T, env *connector.Env) string
	// Far takes Target's place where there is only a Source or only a Sink.
	Far func(t *testing.T, env *connector.Env) Far
	// Keyed says that the sink can upsert and delete.
	Keyed bool
	// Sends says that the sink has no write modes, and hands rows on as they come.
	Sends bool
	// Log says that the sink commits, but cannot take back what it has appended, and that any pipeline may add to its target.
	Log bool
	// Remembers says that the sink needs its pipeline's Notes to resume.
	Remembers bool
	// Names, if set, has six awkward column names, for a system that does not allow every name.
	Names []string
	// Sabotage is needed if the sink resumes. It is for the target that the same test was given.
	Sabotage func(t *testing.T) Sabotage
	// StandIn says that the system is not the real one.
	StandIn bool
	// Variant says that the tier does not rest on these settings: another run of the suite earns it.
	Variant bool
}

// Far is a new place in a connector's system, with the test's own way to its other side.
type Far struct {
	// Settings is what a Target would return.
	Settings string
	// Fill makes the place exist and hold these rows, for a Source. It is nil for one that makes up its own.
	Fill func(batches ...*record.Batch)
	// Held returns what a Sink has put there, and whether the place exists.
	Held func() (batches []*record.Batch, exists bool)
}

// A need is what a check asks of the connector.
type need uint8

const (
	reading need = 1 << iota
	// storing is that rows can be put there.
	storing
	// staging is a sink that has write modes and shows nothing before a commit.
	staging
	keyed
	// replacing and logging are a staging sink that is no Log, and one that is.
	replacing
	logging
)

const crashCheck = "a commit may break at any step"

var checks = []struct {
	name  string
	needs need
	check func(*target)
}{
	{"every type comes back the same", storing, checkTypes},
	{"awkward names come back the same", storing, checkNames},
	{"many batches arrive whole", storing, checkVolume},
	{"append adds and overwrite replaces", staging | replacing, checkModes},
	{"an overwrite asks before it removes rows", staging | replacing, checkRemoving},
	{"the default leaves other rows alone", staging | replacing, checkDefault},
	{"nothing shows without a commit", staging | replacing, checkUncommitted},
	{"an empty overwrite needs allow_empty", staging | replacing, checkEmpty},
	{"columns come and widen within a run", storing, checkWidening},
	{"a missing source is not found", reading | storing, checkMissing},
	{"reading stops when the output fails", reading, checkStop},
	{"discovery agrees with reading", reading, checkDiscover},
	{"a rehearsal tells and changes nothing", storing, checkRehearse},
	{"checks pass where a run would", storing, checkChecks},
	{"what the screen refuses is not touched", storing, checkAdmit},
	{"rows and positions are committed together", staging, checkResume},
	{"a position is one pipeline's", staging | replacing, checkStranger},
	{"a resync replaces rows and position together", staging | replacing, checkResync},
	{"a log adds what is committed, and nothing else", staging | logging, checkLogAdds},
	{"pipelines share a log, but no position", staging | logging, checkLogShared},
	{"a resync that would double a log's rows is refused", staging | logging, checkLogResync},
	{"two writers never both write", staging, checkRace},
	{crashCheck, staging, checkBrokenCommit},
	{"the last row of a key wins", keyed, checkUpsert},
	{"a NULL in a key is refused", keyed, checkNullKey},
	{"delete removes by key", keyed, checkDelete},
}

func (s Suite) reads() bool  { return s.Source.Name != "" }
func (s Suite) writes() bool { return s.Sink.Name != "" }

// Run runs every check that applies as a subtest, and then holds the tier that is claimed against what ran.
func (s Suite) Run(t *testing.T) {
	var ran []outcome
	for _, c := range checks {
		if (c.needs&reading != 0 && !s.reads()) || (c.needs&staging != 0 && (!s.writes() || s.Sends)) || (c.needs&keyed != 0 && !s.Keyed) ||
			(c.needs&replacing != 0 && s.Log) || (c.needs&logging != 0 && !s.Log) {
			continue
		}
		result := outcome{check: c.name}
		t.Run(c.name, func(t *testing.T) {
			defer func() { result.begun, result.passed, result.failed = true, !t.Skipped() && !t.Failed(), t.Failed() }()
			place := &target{T: t, suite: s, env: NewEnv(t), notes: map[string]Notes{}}
			if s.Far != nil {
				place.far = s.Far(t, place.env)
			} else {
				place.far.Settings = s.Target(t, place.env)
			}
			if c.needs&storing != 0 && !s.writes() && place.far.Fill == nil {
				t.Skip("the source makes up its rows")
			}
			c.check(place)
		})
		ran = append(ran, result)
	}
	if !s.Variant {
		t.Run("the tier is earned", func(t *testing.T) { s.checkTier(t, ran) })
	}
}

type target struct {
	*testing.T
	far   Far
	suite Suite
	env   *connector.Env
	// notes is by pipeline, for a sink that Remembers.
	notes map[string]Notes
}

const (
	appending   = `,"write":"append"`
	overwriting = `,"write":"overwrite"`
	upserting   = `,"write":"upsert"`
)

func (t *target) sink(more string) connector.Sink {
	return Build(t, t.suite.Sink, t.env, object(t.far.Settings+more))
}

func (t *target) source() connector.Source {
	return Build(t, t.suite.Source, t.env, object(t.far.Settings))
}

func object(members string) string { return "{" + strings.TrimPrefix(members, ",") + "}" }

func (t *target) try(more string, batches ...*record.Batch) error {
	_, err := Write(t.Context(), t.sink(more), batches...)
	return err
}

func (t *target) write(more string, batches ...*record.Batch) {
	t.Helper()
	if t.suite.writes() {
		t.must(t.try(more, batches...))
	} else if t.far.Fill != nil {
		t.far.Fill(batches...)
	}
}

// holds compares values as text, in any order, since not every system keeps types or order.
func (t *target) holds(want ...*record.Batch) {
	t.Helper()
	var held []*record.Batch
	if t.suite.reads() {
		read, err := Read(t.Context(), t.source())
		t.must(err)
		held = read.Batches
	} else {
		held, _ = t.far.Held()
	}
	got, wanted := rowTexts(held), rowTexts(want)
	if len(got) != len(wanted) {
		t.Fatalf("got %d rows, want %d", len(got), len(wanted))
	}
	for i := range got {
		if got[i] != wanted[i] {
			t.Fatalf("got  %.600s\nwant %.600s", got[i], wanted[i])
		}
	}
}

func rowTexts(batches []*record.Batch) []string {
	var rows []string
	for _, batch := range batches {
		batch = batch.Unmix()
		for row := range batch.Rows {
			var cells []string
			for i, field := range batch.Schema.Fields {
				if column := &batch.Columns[i]; !column.IsNull(row) {
					cells = append(cells, fmt.Sprintf("%q=%q", field.Name, comparableText(column, row)))
				}
			}
			slices.Sort(cells)
			rows = append(rows, strings.Join(cells, " "))
		}
	}
	slices.Sort(rows)
	return rows
}

// comparableText drops what a system may respell: the zeros that pad a number to its column's scale.
func comparableText(column *record.Column, row int) string {
	text := column.Text(row)
	if n, finite := record.SplitNumber([]byte(text)); finite {
		if text = string(n.AppendPlain(nil)); n.Scale() > 0 {
			text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
		}
	}
	return text
}

func (t *target) numbers(from, to int) *record.Batch {
	var rows [][]any
	for id := from; id < to; id++ {
		rows = append(rows, []any{id, "row " + strconv.Itoa(id)})
	}
	return Batch(t, "id:int name:string", rows...)
}

func checkTypes(t *target) {
	batch := Batch(t, "id:int b:bool i:int f:float n:decimal s:string y:bytes d:date t:time ts:timestamp tz:timestamptz u:uuid j:json",
		[]any{1, true, int64(9007199254740995), 0.1, "1234567890123456789012.000000000000000007", "a,\"b\"\r\n\té 😀\\", []byte{0, 0xff, 0x5c, 0x80},
			"2031-02-03", "04:05:06.000007", "9999-12-31T23:59:59.999999", "2031-02-03T04:05:06.000007+09:30", "123e4567-e89b-12d3-a456-426614174000", `[9007199254740997]`},
		[]any{2, false, int64(math.MinInt64), -1.5e300, "-0.10", "", []byte{}, "0001-01-01", "00:00:00", "1969-12-31T23:59:59.5", "1970-01-01T00:00:00Z",
			"00000000-0000-0000-0000-000000000000", `{}`},
		[]any{3, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil},
		[]any{4, nil, int64(math.MaxInt64), math.Inf(-1), nil, "NULL", nil, nil, nil, nil, nil, nil, nil},
		[]any{5, nil, 0, math.NaN(), "0", " 00417 ", nil, nil, nil, nil, nil, nil, nil})
	t.write("", batch)
	t.holds(batch)
}

func checkNames(t *target) {
	batch := Batch(t, "a:int b:int c:int d:int e:int f:int", []any{1, 2, 3, 4, 5, 6})
	fields := slices.Clone(batch.Schema.Fields)
	names := t.suite.Names
	if names == nil {
		names = []string{"unit price", "unit-price", "UnitPrice", `x"; drop table t; --`, "select", "größe,€"}
	}
	for i, name := range names {
		fields[i].Name = name
	}
	schema, err := record.NewSchema(fields)
	if err != nil {
		t.Fatal(err)
	}
	batch = batch.With(schema, batch.Columns)
	t.write("", batch)
	t.holds(batch)
}

func checkVolume(t *target) {
	batches := []*record.Batch{Batch(t, "id:int name:string", []any{-1, strings.Repeat("long ", 200_000)})}
	for start := 0; start < 30_000; start += 1000 {
		batches = append(batches, t.numbers(start, start+1000))
	}
	t.write("", batches...)
	t.holds(batches...)
}

func checkModes(t *target) {
	t.write(appending, t.numbers(0, 3))
	t.write(appending, t.numbers(3, 5))
	t.holds(t.numbers(0, 5))
	t.write(overwriting, t.numbers(7, 9))
	t.holds(t.numbers(7, 9))
}

func checkRemoving(t *target) {
	t.write(appending, t.numbers(0, 3))
	request := connector.OpenRequest{Notes: Notes{}, Warn: func(*fault.Error) {}, Removing: func(rows int64) error { return fault.New(fault.PolicyBudget, "%d rows", rows) }}
	err := stage(t.Context(), t.sink(overwriting), request, []*record.Batch{t.numbers(7, 9)}, func(w connector.Writer) error { return w.Commit(t.Context()) })
	if told := WantCode(t, err, fault.PolicyBudget).Message; told != "3 rows" {
		t.Errorf("it told of %s", told)
	}
	t.holds(t.numbers(0, 3))
}

func checkDefault(t *target) {
	t.write(appending, t.numbers(0, 3))
	if refusal := WantCode(t, t.try("", t.numbers(3, 5)), fault.SinkNotEmpty); !strings.Contains(refusal.Suggestion, "overwrite") {
		t.Errorf("the suggestion %q does not name the modes", refusal.Suggestion)
	}
	t.holds(t.numbers(0, 3))
}

func checkUncommitted(t *target) {
	abandon := func(mode string) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		request := connector.OpenRequest{Notes: Notes{}, Warn: func(*fault.Error) {}}
		wider := Batch(t, "id:int name:string more:int", []any{9, "nine", 9})
		err := stage(ctx, t.sink(mode), request, []*record.Batch{t.numbers(5, 7), wider}, func(connector.Writer) error {
			cancel()
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	abandon(appending)
	checkMissing(t)
	t.write(appending, t.numbers(0, 5))
	abandon(overwriting)
	t.holds(t.numbers(0, 5))
}

func checkEmpty(t *target) {
	t.write(overwriting, t.numbers(0, 0))
	t.holds()
	t.write(overwriting, t.numbers(0, 0))
	t.write(overwriting, t.numbers(0, 2))
	WantCode(t, t.try(overwriting, t.numbers(0, 0)), fault.SinkEmpty)
	t.holds(t.numbers(0, 2))
	t.write(overwriting+`,"allow_empty":true`, t.numbers(0, 0))
	t.holds()
}

func checkWidening(t *target) {
	batches := []*record.Batch{
		Batch(t, "id:int v:int", []any{1, int64(9007199254740995)}, []any{2, nil}),
		Batch(t, "id:int v:decimal late:date", []any{3, "4.5", "2031-02-03"}),
		Batch(t, "v:string id:int", []any{"4b", 4}, []any{"", 5}),
	}
	t.write("", batches...)
	t.holds(batches...)
}

func checkMissing(t *target) {
	if !t.suite.reads() {
		if _, exists := t.far.Held(); exists {
			t.Fatal("the target exists")
		}
		return
	}
	_, err := Read(t.Context(), t.source())
	WantCode(t, err, fault.SourceNotFound)
}

type failingOutput struct{ Collector }

var errEnough = errors.New("enough")

func (*failingOutput) Emit(*record.Batch) error { return errEnough }

func checkStop(t *target) {
	t.write("", t.numbers(0, 30_000))
	if err := t.source().Read(t.Context(), connector.ReadRequest{Preview: true}, &failingOutput{}); !errors.Is(err, errEnough) {
		t.Errorf("Read returned %v, not the output's error", err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Read(ended, t.source()); !errors.Is(err, context.Canceled) {
		t.Errorf("Read returned %v after its context ended", err)
	}
}

func checkUpsert(t *target) {
	const columns = "*id:int name:string"
	t.write(upserting, Batch(t, columns, []any{4, "old"}, []any{1, "a"}, []any{4, "new"}, []any{2, "kept"}))
	t.holds(Batch(t, columns, []any{1, "a"}, []any{2, "kept"}, []any{4, "new"}))
	changes := Batch(t, columns, []any{1, "b"}, []any{3, "c"}, []any{1, "d"}, []any{4, nil}, []any{2, record.Missing{}}, []any{3, record.Missing{}})
	for _, size := range []int{1, 2, 100} {
		var batches []*record.Batch
		for start := 0; start < changes.Rows; start += size {
			batches = append(batches, changes.Slice(start, min(start+size, changes.Rows)))
		}
		t.write(upserting, batches...)
		t.holds(Batch(t, columns, []any{1, "d"}, []any{2, "kept"}, []any{3, "c"}, []any{4, nil}))
	}
}

func checkNullKey(t *target) {
	const columns = "*a:int *b:int v:string"
	t.write(upserting, Batch(t, columns, []any{7, 1, "x"}))
	if refusal := WantCode(t, t.try(upserting, Batch(t, columns, []any{7, nil, "y"})), fault.SinkRejected); refusal.Field != "b" {
		t.Errorf("the error blames %q, not b", refusal.Field)
	}
	t.holds(Batch(t, columns, []any{7, 1, "x"}))
	WantCode(t, t.try(`,"write":"delete"`, Batch(t, "v:string", []any{"x"})), fault.SinkKey)
}

func checkDelete(t *target) {
	t.write(upserting+`,"key":["id"]`, t.numbers(0, 5))
	t.write(`,"write":"delete","key":["id"]`, t.numbers(3, 9))
	t.holds(t.numbers(0, 3))
}
