package sqltest

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Changes is Rows whose every row starts with a letter for its operation: snapshot, insert, update, delete,
// x for truncate, and from and to for a move.
func (d *Database) Changes(texts ...string) []*record.Batch {
	d.Helper()
	changes, bare := make([][]record.Change, len(texts)), make([]string, len(texts))
	for i, text := range texts {
		lines := strings.Split(text, " | ")
		for n := 1; n < len(lines); n++ {
			changes[i] = append(changes[i], record.Change{Op: record.Op(strings.IndexByte("siudxft", lines[n][0])), Time: 1_900_000_000_000_000})
			lines[n] = lines[n][2:]
		}
		bare[i] = strings.Join(lines, " | ")
	}
	batches := d.Rows(bare...)
	for i, batch := range batches {
		batch.Changes = changes[i]
	}
	return batches
}

// history makes up the changes to a table of an id, a unique mail, and a large value that most updates leave out.
type history struct {
	*rand.Rand
	rows  map[int][2]int
	clock int
}

func (h *history) next() string {
	const keys, mails = 12, 16
	h.clock++
	id, other, mail := h.IntN(keys), h.IntN(keys), h.IntN(mails)
	for slices.ContainsFunc(slices.Collect(maps.Values(h.rows)), func(row [2]int) bool { return row[0] == mail }) {
		mail = h.IntN(mails)
	}
	old, exists := h.rows[id]
	_, taken := h.rows[other]
	big, said := h.clock, fmt.Sprint(h.clock)
	if exists && h.IntN(3) > 0 {
		big, said = old[1], "-"
	}
	switch dice := h.IntN(100); {
	case dice == 0:
		clear(h.rows)
		return "x,-,-,-"
	case !exists:
		h.rows[id] = [2]int{mail, big}
		return fmt.Sprintf("i,%d,%d,%s", id, mail, said)
	case dice < 30:
		delete(h.rows, id)
		return fmt.Sprintf("d,%d,-,-", id)
	case dice < 65 && !taken:
		delete(h.rows, id)
		h.rows[other] = [2]int{mail, big}
		return fmt.Sprintf("f,%d,-,- | t,%d,%d,%s", id, other, mail, said)
	}
	h.rows[id] = [2]int{mail, big}
	return fmt.Sprintf("u,%d,%d,%s", id, mail, said)
}

func checkRandomHistory(d *Database) {
	for seed, variant := range []struct {
		mail, settings, living string
		tolerant               bool
	}{{}, {mail: "unique"}, {mail: "unique", tolerant: true}, {settings: `,"deletes":"soft"`, living: "where _deleted_at is null"}} {
		table := fmt.Sprint("t", seed)
		d.Query("create table " + table + " (id int primary key, mail int not null " + variant.mail + ", big int not null)")
		r := d.Start(Member("table", table)+variant.settings, connector.OpenRequest{Tolerant: variant.tolerant})
		h := &history{Rand: rand.New(rand.NewPCG(uint64(seed), 1)), rows: map[int][2]int{}}
		for range 20 {
			texts := make([]string, 1+h.IntN(3))
			for i := range texts {
				texts[i] = "*id:int mail:int big:int"
				for range 1 << h.IntN(5) {
					texts[i] += " | " + h.next()
				}
			}
			r.Do(d.Changes(texts...)...).WantRejected()
			var want []string
			for _, id := range slices.Sorted(maps.Keys(h.rows)) {
				want = append(want, fmt.Sprintf("%d|%d|%d", id, h.rows[id][0], h.rows[id][1]))
			}
			if d.Want("select id, mail, big from "+table+" "+variant.living+" order by id", want...); d.Failed() {
				d.Fatalf("%+v, after %q", variant, texts)
			}
		}
	}
}

func checkChanges(d *Database) {
	const columns = "*id:int big:string | "
	d.Query("create table t (id int primary key, big text, own text default 'new')")
	r := d.Start(plain, connector.OpenRequest{}).Do(d.Changes(columns+"s,1,a | s,2,b | s,3,c", columns+"s,3,again")...)
	d.Query("update t set own = 'old'")
	r.Do(d.Changes(columns + "d,1,- | i,1,- | f,2,- | t,8,- | d,7,-")...)
	d.Want("select * from t order by 1", "1||new", "3|again|old", "8|b|old")
	for _, changes := range []string{"u,3,x | u,5,-", "d,3,- | u,3,-", "u,3,x | f,5,- | t,6,-"} {
		err := d.Start(plain, connector.OpenRequest{}).Try(d.Changes(columns + changes)...)
		if WantError(d, err, fault.SinkRejected, "no row with its key"); fault.From(err, "").Line != 2 {
			d.Errorf("%v, want line 2", err)
		}
	}
	WantError(d, d.Start(plain, connector.OpenRequest{}).Try(d.Changes("other: "+columns+"x,-,-")...), fault.SinkFailed, "other streams")
	d.Start(plain, connector.OpenRequest{}).Do(d.Changes(columns + "i,4,d | x,-,- | i,5,e")...)
	d.Want("select id from t", "5")
}

func checkInflux(d *Database) {
	// among puts changes before and after 1,000 inserts.
	among := func(before string, first int, after string) string {
		var text strings.Builder
		for id := first; id < first+1000; id++ {
			fmt.Fprintf(&text, " | i,%d,m%[1]d,new", id)
		}
		return "*id:int mail:string v:string | " + before + text.String() + " | " + after
	}
	d.Query("create table t (id int primary key, mail text unique, v text)")
	r := d.Start(plain, connector.OpenRequest{}).Do(d.Changes("*id:int mail:string v:string | s,1,m1001,old | s,2,b,old")...)
	// A new row takes a mail that a delete frees, and another a key whose removal an earlier batch has.
	r.Do(d.Changes("*id:int mail:string v:string | i,1002,c,early | d,1002,-,-",
		among("d,1,-,-", 1000, "u,1003,m1003,whole | u,1004,d,- | d,1005,-,- | d,1006,-,- | i,1006,e,again"),
		among("u,1007,f,- | u,1010,x,new | u,1011,m1010,new | u,1010,m1011,new", 2000, "d,1008,-,-"))...)
	// Rows that the log calls new are there already.
	d.Query("insert into t values (3001, 'g', 'stray'), (3002, 'h', 'stray')")
	r.Do(d.Changes(among("u,2,b,later", 3000, "d,3002,-,-"))...)
	d.Want("select * from t where v <> 'new' or mail <> 'm' || id order by id", "2|b|later", "1003|m1003|whole", "1004|d|new", "1006|e|again", "1007|f|new",
		"1010|m1011|new", "1011|m1010|new")
	d.Want("select count(*) from t", "2998")
	d.Want("select id from t where id in (1, 1001, 1002, 1005, 1008, 3001, 3002) order by id", "1001", "1002", "3001")
}

func checkSoftDeletes(d *Database) {
	const columns, state = "*id:int v:string | ", "select id, v, case when _deleted_at is null then 'live' else 'gone' end from t order by 1"
	r := d.Start(plain+`,"deletes":"soft"`, connector.OpenRequest{}).Do(d.Changes(columns + "s,1,a | s,2,b")...)
	r.Do(d.Changes(columns + "d,1, | i,3,c | d,3,- | d,9,-")...)
	d.Want(state, "1|a|gone", "2|b|live", "3|c|gone")
	r.Do(d.Changes(columns + "i,4,d | d,2,- | i,2,B | x,-,- | i,1,A")...)
	d.Want(state, "1|A|live", "2|B|gone", "3|c|gone", "4|d|gone")
}

func checkLinkedChanges(d *Database) {
	const p, c = "p: *id:int mail:string | ", "c: *id:int parent:int big:string | "
	for _, action := range []string{"", "on delete cascade on update cascade"} {
		for _, tolerant := range []bool{false, true} {
			d.Query(`drop table if exists c; drop table if exists p; drop table if exists _penstock_positions; create table p (id int primary key, mail text unique);
				create table c (id int primary key, parent int references p ` + action + `, big text)`)
			r := d.Start(`"write":"upsert"`, connector.OpenRequest{Tolerant: tolerant, Streams: []string{"p", "c"}})
			r.Do(d.Changes(c+"s,10,1,x | s,20,2,y", p+"s,1,a | s,2,b")...)
			// A child goes to a new parent, which takes the old one's mail.
			r.Do(d.Changes(p+"d,1,- | i,3,a", c+"u,10,3,-")...)
			// One parent takes the key that the other leaves.
			r.Do(d.Changes(c+"u,10,4,- | u,20,3,-", p+"f,3,- | t,4,- | f,2,- | t,3,-")...)
			d.Want("select c.id, p.id, mail, big from c join p on p.id = parent order by 1", "10|4|a|x", "20|3|b|y")
			// Two swap their mails, and one is then replaced.
			r.Do(d.Changes(p+"u,3,z | u,4,b | u,3,a | i,5,e | i,6,f | u,5,y | u,6,e | d,4,-", c+"u,10,5,-")...)
			r.Do(d.Changes(p+"u,3,z | u,6,a | u,3,e | i,7,g | d,5,-", c+"u,10,7,-")...)
			d.Want("select c.id, p.id, mail, big from c join p on p.id = parent order by 1", "10|7|g|x", "20|3|e|y")
			r.Do(d.Changes(p+"x,-,- | i,1,a", c+"x,-,-,- | i,30,1,z")...).WantRejected()
			d.Want("select (select count(*) from p), id from c", "1|30")
		}
	}
}

func checkTolerance(d *Database) {
	const columns = "*id:int mail:string age:int parent:int | "
	d.Query(`create table p (id int primary key); insert into p values (1);
		create table t (id int primary key, mail text unique, age int not null check (age >= 0), parent int references p deferrable initially deferred)`)
	rehearser, err := d.NewSink(appending).(connector.Rehearser).Rehearse(d.Context(), connector.OpenRequest{Tolerant: true, Warn: func(*fault.Error) {}}, func(connector.Effect) {})
	if err != nil {
		d.Fatal(err)
	}
	foreseen, batch := &Running{d: d}, d.Rows(columns + "1,a,1,1 | 2,a,1, | 3,c,,1 | 4,d,-1, | 5,d,1,")[0]
	err = rehearser.Write(d.Context(), batch, func(row int, _ *fault.Error) error {
		foreseen.Rejected = append(foreseen.Rejected, batch.Origin.Position(row))
		return nil
	})
	if err := errors.Join(err, rehearser.Commit(d.Context()), rehearser.Close()); err != nil {
		d.Fatal(err)
	}
	foreseen.WantRejected(2, 3, 4)
	r := d.Start(appending, connector.OpenRequest{Read: connector.Incremental, Tolerant: true})
	r.Do(d.Rows(columns+"1,a,1,1 | 2,a,1, | 3,c,,1 | 4,d,-1, | 5,e,1,9 | 6,f,1,", columns+"7,g,1,1", columns+"1,h,1,")...).WantRejected(2, 3, 4, 5, 8)
	r = d.Start(plain, connector.OpenRequest{Tolerant: true})
	r.Do(d.Changes(columns + "u,1,-,2,- | f,6,-,-,- | t,8,-,-1,- | u,9,-,1,- | f,7,-,-,- | t,,-,1,- | i,10,a,1, | d,7,-,-,-")...)
	r.WantRejected(2, 3, 4, 5, 6, 7)
	d.Want("select id, mail, age from t order by 1", "1|a|2", "6|f|1")
	// The rows of a table whose parent is in the run wait for it, but for those that no parent would mend.
	r = d.Start(`"write":"upsert"`, connector.OpenRequest{Tolerant: true, Streams: []string{"p", "t"}})
	r.Do(d.Changes("t: "+columns+"i,11,k,1,2 | i,12,l,-1,2", "p: *id:int | i,2")...).WantRejected(2)
	d.Want("select id from t where parent = 2", "11")
}
