package deadletter

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/record"
)

func TestARowIsStoredExactly(t *testing.T) {
	fields := []record.Field{
		{Name: "zip", Type: record.Int}, {Name: "f", Type: record.Float}, {Name: "b", Type: record.Bytes},
		{Name: "d", Type: record.Decimal, Precision: 40, Scale: 2, Native: record.Native{System: "postgres", Name: "numeric(40,2)", Detail: "x"}},
		{Name: "at", Type: record.TimestampTZ}, {Name: "j", Type: record.JSON, Mixed: true}, {Name: "null", Untyped: true}, {Name: "absent"}, {Name: "empty", Raw: true},
	}
	schema, err := record.NewSchema(fields, "zip")
	must(t, err)
	batch := record.NewBatch("t", schema, 1)
	c := batch.Columns
	c[0].AppendInt(417)
	c[0].AppendString("00417")
	c[1].AppendFloat(math.Copysign(0, -1))
	c[2].AppendBytes([]byte{0, 0xff})
	c[3].AppendString("12345678901234567890123.10")
	c[4].AppendInt(math.MaxInt64)
	c[5].AppendString(`{"b": 1e400,  "a": "<"}`)
	c[6].AppendNull()
	c[7].AppendAbsent()
	c[8].AppendString("")
	batch.Rows, batch.Changes = 1, []record.Change{{Op: record.Update, Position: "0/16B3748", Time: 5}}

	body, err := json.Marshal(Letter{Version: version, Stream: "t", Rows: []row{rowOf(batch, 0)}})
	must(t, err)
	var l Letter
	must(t, decode(body, &l))
	back, failure := l.batch()
	if failure != nil || !back.Schema.Equal(schema) || !reflect.DeepEqual(back.Changes, batch.Changes) || fmt.Sprint(back.Columns) != fmt.Sprint(batch.Columns) {
		t.Errorf("got %+v, %v\nwant %+v", back, failure, batch)
	}
	connectortest.WantCode(t, decode([]byte(`{"version": 2, "rows": 1}`), &l), fault.StoreNewer)
}

func TestTheFirstFormatStillOpensAndOnlyWithItsKey(t *testing.T) {
	dump, err := os.ReadFile("../store/testdata/v2.sql")
	must(t, err)
	workspace := t.TempDir()
	db, err := sql.Open("sqlite", filepath.Join(workspace, "s.db"))
	must(t, err)
	_, err = db.Exec(string(dump))
	must(t, err)
	must(t, db.Close())
	list := func(key string) (shown string, err error) {
		t.Setenv(store.KeyVariable, key)
		records, err := store.New(workspace, "sqlite:s.db")
		must(t, err)
		err = Each(t.Context(), records.Letters("p"), 0, func(l *Letter) bool {
			shown += fmt.Sprintln(l.ID(), l.Where(), string(l.ShownRows().AppendObject(nil, 0, (*record.Column).AppendJSON)), string(l.last().find("email").Bytes))
			return true
		})
		return shown, err
	}
	if shown, err := list("test"); err != nil || shown != `dl_1 {in  transform 1 (cast) in.csv 3 0  } {"id":2,"n":"x7","email":"***"} b@x.com`+"\n" {
		t.Errorf("got %q, %v", shown, err)
	}
	for _, key := range []string{"", "another"} {
		_, err := list(key)
		connectortest.WantCode(t, err, fault.StoreKey)
	}
}

func TestALetterFindsItsPlaceAmongEditedTransforms(t *testing.T) {
	// A word is a transform: its type's letter, a digit for its settings, and perhaps an id. The bar is where the row is.
	stages := func(words string) (list []spec.Stage) {
		for word := range strings.FieldsSeq(strings.ReplaceAll(words, "|", " ")) {
			list = append(list, spec.Stage{Type: word[:1], Hash: word[:2], ID: word[2:]})
		}
		return list
	}
	for _, c := range [][2]string{
		{"a1|b1 c1", "a1|b2 c1"}, {"a1|b1", "a1|"}, {"a1|b1", "a1|x1 b1"}, {"a1|b1", "x1 a1|b1"}, {"a1|b1", "|b1"}, {"a1|", "a1|x1"}, {"|", "|x1"},
		{"a1|", "a2|"}, {"a1|a2", "a1|a3"}, {"a1|a2", "|a2"}, {"a1|a1", "a1|a1"}, {"a1|", "a1|a2"}, {"a1one|a2two", "|a3two"},
		{"a1|a2", "a3"}, {"a1|b1", "b1 a1"}, {"a1 c1|b1", "b1 a1 c1"},
	} {
		before, _, _ := strings.Cut(c[0], "|")
		want, _, wantSure := strings.Cut(c[1], "|")
		if at, sure := entry(stages(c[0]), len(stages(before)), stages(c[1])); sure != wantSure || (sure && at != len(stages(want))) {
			t.Errorf("%s to %s: got %d, %t", c[0], c[1], at, sure)
		}
	}
}
