package sqltest

import (
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/trust"
)

func checkAdmission(d *Database) {
	d.Query("create table t (id int); create table pay (id int); create view t_view as select * from pay")
	d.Through(trust.Terms{Streams: []string{"t*"}})
	rows := d.Batch("id:int", []any{1})
	d.Write(appending, rows)
	var refusals []string
	for _, table := range []string{"pay", "missing"} {
		err := d.TryWrite(Member("table", table), rows)
		WantError(d, err, fault.TrustStream)
		refusals = append(refusals, strings.ReplaceAll(err.Error(), table, ""))
	}
	if refusals[0] != refusals[1] {
		d.Errorf("the refusals tell which table exists: %q", refusals)
	}
	WantError(d, d.TryWrite(`"table":"t_view"`, rows), fault.TrustStream)
	d.Want("select count(*) from t union all select count(*) from pay", "1", "0")
}
