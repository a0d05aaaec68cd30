package sqltest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
)

const byC = `"table":"t","cursor":"c"`

// RunIncremental holds a source to what an incremental read promises.
func RunIncremental(t *testing.T, open func(testing.TB) *Database) {
	for name, check := range map[string]func(*Database){
		"ties": checkTies, "equal rows": checkEqualRows, "big integers": checkBigIntegers, "lookback": checkLookback, "nulls": checkNullCursors,
		"columns": checkChangedColumns, "positions": checkForeignPositions, "interrupted": checkInterrupted, "follow": checkFollow,
		"tables": checkTablesAlone, "looking": checkLooking, "doctor": checkCursorChecks, "random": checkRandomChanges,
	} {
		t.Run(name, func(t *testing.T) { check(open(t)) })
	}
}

func checkTies(d *Database) {
	d.Query("create table t (id int primary key, c int, v text)")
	for _, settings := range []string{byC, `"query":"select * from t where id < 99 -- all","cursor":"c"`} {
		k := d.Track(settings)
		k.Expect("delete from t")
		k.Expect("insert into t values (5, 10, 'a'), (6, 9, 'a')", "5|10|a", "6|9|a")
		k.Expect("insert into t values (2, 10, 'a')", "2|10|a")
		k.Expect("")
		k.Expect("update t set v = 'b' where id = 5", "5|10|b")
		k.Expect("update t set v = 'a' where id = 5", "5|10|a")
		k.Expect("insert into t values (1, 10, ''), (7, 11, null)", "1|10|", "7|11|")
		k.Expect("update t set v = '' where id = 7", "7|11|")
		k.Warned("")
		k.Expect("delete from t where id = 7")
		k.Warned(fault.SourceCursor, "below its position")
	}
	k := d.Track(`"table":"t","cursor":"id"`)
	k.Expect("delete from t where id > 1", "1|10|")
	k.Expect("update t set c = 0; insert into t values (2, 0, 'x')", "2|0|x")
}

func checkEqualRows(d *Database) {
	k := d.Track(byC)
	k.Expect("create table t (c int, v text); insert into t values (1, 'a'), (1, 'a')", "1|a", "1|a")
	k.Expect("insert into t values (1, 'a')", "1|a")
	k.Expect("")
}

func checkBigIntegers(d *Database) {
	d.Query("create table t (c bigint)")
	for _, settings := range []string{byC, byC + `,"lookback":"1"`} {
		k := d.Track(settings)
		k.Expect("delete from t; insert into t values (9007199254740992), (9007199254740994)", "9007199254740992", "9007199254740994")
		k.Expect("insert into t values (9007199254740993), (9007199254740995)", "9007199254740993", "9007199254740995")
		k.Expect("insert into t values (9223372036854775806), (9223372036854775807)", "9223372036854775806", "9223372036854775807")
		k.Expect("")
	}
}

func checkLookback(d *Database) {
	k := d.Track(byC + `,"lookback":"5"`)
	k.Expect("create table t (c int); insert into t values (80), (90), (97), (99), (101)", "80", "90", "97", "99", "101")
	k.Expect("insert into t values (85), (96), (97), (100)", "96", "97", "100")
	k.Settings = byC + `,"lookback":"50"`
	k.Expect("")
	k.Settings = `"table":"t","cursor":"v","lookback":"5m"`
	k.Query("alter table t add v text default 'soon'")
	clear(k.Positions)
	k.Refuse(fault.SourceCursor, "lookback is for times")
}

func checkNullCursors(d *Database) {
	k := d.Track(byC)
	k.Expect("create table t (id int, c int, made int); insert into t values (1, 5, 1), (2, null, 2)", "1|5|1", "2||2")
	k.Expect("insert into t values (3, null, 3), (4, 6, 4)", "3||3", "4|6|4")
	k.Warned(fault.SourceCursor, "NULL in 2 of")
	k.Expect("update t set c = 7 where id = 2", "2|7|2")
	k.Expect("")

	k = d.Track(byC + `,"cursor_fallback":["made"]`)
	k.Expect("", "1|5|1", "2|7|2", "3||3", "4|6|4")
	k.Expect("insert into t values (5, null, 7), (6, null, 8)", "5||7", "6||8")
	k.Warned("")
}

func checkChangedColumns(d *Database) {
	k := d.Track(byC)
	k.Expect("create table t (id int, c int); insert into t values (1, 1), (2, 2)", "1|1", "2|2")
	k.Expect("alter table t add note text; insert into t values (3, 3, 'x')", "3|3|x")
	k.Warned("")
	k.Expect("alter table t add tier int default 6")
	k.Warned(fault.SourceStale, `"tier"`)
	k.Expect("update t set tier = 7 where id = 3; insert into t (id, c) values (4, 4)", "3|3|x|7", "4|4||6")
	k.Warned(fault.SourceStale, `"tier"`)
	clear(k.Positions)
	k.Expect("delete from t where id < 3", "3|3|x|7", "4|4||6")
	k.Warned("")
	k.Expect("alter table t drop column note", "4|4|6")
	k.Warned(fault.SourceCursor, "sent again")
	k.Expect("")
}

func checkForeignPositions(d *Database) {
	k := d.Track(byC)
	k.Expect("create table t (id int, c int); create table u (id int, c int); insert into t values (1, 1)", "1|1")
	own := k.Positions["t"]
	k.Settings = `"table":"t","cursor":"id"`
	k.Refuse(fault.SourceReplaced, `by "c"`)
	other := d.Track(`"table":"u","cursor":"c"`)
	other.Expect("")
	k.Settings = byC
	for stored, code := range map[connector.Position]fault.Code{
		other.Positions["u"]: fault.SourceReplaced, "0/16B3748": fault.SourceReplaced, `{"v":9}`: fault.SourceReplaced,
		connector.Position(strings.Replace(string(own), `"v":1`, `"v":2`, 1)): fault.StoreNewer,
	} {
		k.Positions["t"] = stored
		k.Refuse(code)
	}
}

// checkInterrupted stops a read at each checkpoint, most of which fall among ties.
func checkInterrupted(d *Database) {
	const rows = 45_000
	d.Query(fmt.Sprintf(`create table t as with recursive n (id) as (select 1 union all select id + 1 from n where id < %d)
		select id, id %% 40 as c, 'some text to fill the batches' as v from n`, rows))
	for _, settings := range []string{byC, byC + `,"lookback":"3"`} {
		k, killed, runs := d.Track(settings), errors.New("killed"), 0
		k.OnCheckpoint = func() error { return killed }
		var all []string
		for ; len(all) < rows && runs < 10; runs++ {
			got, err := k.Try(d.Context(), false)
			if all = append(all, got...); !errors.Is(err, killed) {
				d.Fatal(err)
			}
		}
		sent := len(all)
		if slices.Sort(all); sent != rows || len(slices.Compact(all)) != rows || runs < 3 {
			d.Errorf("%d rows in %d runs", sent, runs)
		}
		k.OnCheckpoint = nil
		k.Expect("")
	}
}

// checkFollow also shows that an idle poll has no checkpoint.
func checkFollow(d *Database) {
	k := d.Track(byC + `,"poll":"1ms"`)
	d.Query("create table t (c int); insert into t values (1)")
	ctx, stop := context.WithCancel(d.Context())
	defer stop()
	checkpoints := 0
	k.OnCheckpoint = func() error {
		if checkpoints++; len(k.kept) == 3 {
			stop()
		}
		return nil
	}
	polls := 0
	k.onPoll = func() {
		if polls++; polls == 3 {
			d.Query("insert into t values (1), (2); alter table t add v text")
		}
	}
	got, err := k.Try(ctx, true)
	if !errors.Is(err, context.Canceled) || checkpoints != 2 || !slices.Equal(got, []string{"1", "1|", "2|"}) {
		d.Errorf("%q in %d checkpoints, and %v", got, checkpoints, err)
	}
}

func checkTablesAlone(d *Database) {
	d.Query("create table s (c int); create table t (other int); create table u (c int); insert into s values (1); insert into u values (2)")
	k := d.Track(`"tables":["*"],"cursor":"c"`)
	k.Refuse(fault.ColumnUnknown, "t has no column")
	if got, err := k.Try(d.Context(), false, "t"); err != nil || !slices.Equal(got, []string{"2"}) || len(k.Positions) != 2 {
		d.Errorf("%q and %v, at %v", got, err, k.Positions)
	}
	full := &connectortest.Collector{}
	if err := d.NewSource(`"tables":["*"]`).Read(d.Context(), connector.ReadRequest{Skip: []string{"s", "t"}}, full); err != nil || len(full.Batches) != 1 {
		d.Errorf("a full read gave %d batches and %v", len(full.Batches), err)
	}
}

// checkLooking reads as a dry run does, and as a preview does.
func checkLooking(d *Database) {
	k := d.Track(byC)
	k.Expect("create table t (c int); insert into t values (1)", "1")
	d.Query("insert into t values (2)")
	before := d.State()
	for want, from := range map[string]connector.Positions{`{"c":2}`: k.Positions, `{"c":1} {"c":2}`: nil} {
		read := &connectortest.Collector{}
		err := k.source().Read(d.Context(), connector.ReadRequest{From: from, Preview: true}, read)
		if got := strings.Join(connectortest.Lines(read.Batches...), " "); err != nil || got != want {
			d.Errorf("got %s and %v, want %s", got, err, want)
		}
	}
	if d.State() != before {
		d.Error("the database has changed")
	}
	k.Expect("", "2")
}

func checkCursorChecks(d *Database) {
	d.Query("create table t (id integer primary key, c int, ok boolean); insert into t values (1, null, true)")
	problems := func(settings string) (found fault.List) {
		for _, check := range d.Track(settings).source().(connector.Checker).Check(d.Context(), nil) {
			if check.Problem != nil && strings.HasPrefix(check.Name, "cursor") {
				found = append(found, check.Problem)
			}
		}
		return found
	}
	found := problems(byC)
	if len(found) != 2 || found.Err() != nil {
		d.Fatalf("want two warnings: %v", found)
	}
	WantError(d, found[1], fault.SourceCursor, "NULL in 1 of")
	_, remedy, _ := strings.Cut(found[0].Suggestion, "run: ")
	d.Query(remedy + "update t set c = 1")
	if found := slices.Concat(problems(byC), problems(`"table":"t","cursor":"id"`), problems(`"query":"select * from t","cursor":"c"`)); len(found) > 0 {
		d.Error(found)
	}
	WantError(d, problems(`"table":"t","cursor":"ok"`).Err(), fault.SourceCursor, "bool")
	WantError(d, problems(`"query":"select id from t","cursor":"c"`).Err(), fault.ColumnUnknown)
}

// checkRandomChanges writes rows at, above and up to the lookback below the highest value. Each version must arrive once.
func checkRandomChanges(d *Database) {
	d.Query("create table t (id int, c int, v int)")
	for _, lookback := range []int{0, 4} {
		random := rand.New(rand.NewPCG(7, uint64(lookback)))
		k := d.Track(fmt.Sprintf(`%s,"lookback":"%d"`, byC, lookback))
		k.Expect("delete from t")
		top, ids := 0, 0
		for version := range 30 {
			script, changed := "select 1;", map[int]string{}
			for range random.IntN(6) {
				top += random.IntN(3) / 2
				cell := fmt.Sprint(top - random.IntN(lookback+1))
				if random.IntN(8) == 0 {
					cell = "null"
				}
				id := random.IntN(2*ids + 1)
				if id < ids {
					script += fmt.Sprintf("update t set c = %s, v = %d where id = %d;", cell, version, id)
				} else {
					id, ids = ids, ids+1
					script += fmt.Sprintf("insert into t values (%d, %s, %d);", id, cell, version)
				}
				changed[id] = fmt.Sprintf("%d|%s|%d", id, strings.TrimPrefix(cell, "null"), version)
			}
			k.Expect(script, slices.Collect(maps.Values(changed))...)
		}
	}
}
