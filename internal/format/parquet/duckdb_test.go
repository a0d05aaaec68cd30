package parquet

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/internal/testtool"
)

// duckDB is the reader and writer that ours are compared with. It works in a folder of its own.
type duckDB struct {
	t   *testing.T
	dir string
}

func newDuckDB(t *testing.T) duckDB {
	testtool.Need(t, "duckdb")
	return duckDB{t, t.TempDir()}
}

func (d duckDB) run(sql string) string {
	d.t.Helper()
	command := exec.CommandContext(d.t.Context(), "duckdb", "-list", "-noheader", "-c", "set TimeZone = 'UTC'; "+sql)
	command.Dir = d.dir
	output, err := command.CombinedOutput()
	if err != nil {
		d.t.Fatalf("%s: %v\n%s", sql, err, output)
	}
	return strings.TrimSpace(string(output))
}

func (d duckDB) want(sql, want string) {
	d.t.Helper()
	if got := d.run(sql); got != want {
		d.t.Errorf("%s:\n got %s\nwant %s", sql, got, want)
	}
}

// export returns theirs.parquet, written from the query.
func (d duckDB) export(query, options string) []byte {
	d.run("copy (" + query + ") to 'theirs.parquet' (format parquet" + options + ")")
	data, err := os.ReadFile(filepath.Join(d.dir, "theirs.parquet"))
	check(d.t, err)
	return data
}

func (d duckDB) save(data []byte) {
	check(d.t, os.WriteFile(filepath.Join(d.dir, "ours.parquet"), data, 0o600))
}

func TestDuckDBReadsOurFile(t *testing.T) {
	d := newDuckDB(t)
	d.save(encode(t, everyType(t)))
	d.want("select string_agg(column_name || ' ' || column_type, ', ') from (describe from 'ours.parquet')",
		"z BIGINT, b BOOLEAN, f DOUBLE, n DECIMAL(13,3), s VARCHAR, x BLOB, d DATE, t TIME, at TIMESTAMP, utc TIMESTAMP WITH TIME ZONE, u UUID, j JSON")
	d.want("select * replace (hex(s) as s, hex(x) as x) from 'ours.parquet'",
		`9007199254740995|true|nan|-0.125|C3A900|00FF|2031-02-03|23:59:59.999999|9999-12-31 23:59:59.999999|2031-02-02 18:35:06.000007+00|00112233-4455-6677-8899-aabbccddeeff|{"k":9007199254740997}`+
			"\n"+strings.Repeat("NULL|", 11)+"NULL\n"+
			`-9223372036854775808|false|-inf|12.500|||infinity|00:00:00|-infinity|infinity|ffffffff-ffff-ffff-ffff-ffffffffffff|null`)
	// A filter trusts the statistics.
	d.want("select count(*) from 'ours.parquet' where z < 0 and s = '' and n > 12 and \"at\" < '0001-01-01'", "1")
	d.want("select stats_min_value, stats_max_value, stats_null_count from parquet_metadata('ours.parquet') where path_in_schema = 'n'", "-0.125|12.500|1")
}

func TestReadsDuckDBsTypes(t *testing.T) {
	batches := mustRead(t, newDuckDB(t).export(`select 255::utinyint a, 18446744073709551615::ubigint b, 1.1::float c, 'x'::enum('x', 'y') d,
		interval '14 months 2 days 3.04 seconds' e, '2031-02-03 04:05:06.123456789'::timestamp_ns f, 'infinity'::timestamp_ns g,
		'2031-02-03 04:05:06.007'::timestamp_ms h, '-infinity'::date i, [{'n': 9007199254740997, 'p': 0.10, 'f': 'nan'::double}, null] j,
		map {1: ['a'], 2: null} k, map {[1]: 'x'} l`, ""))
	wantTypes(t, batches[0].Schema, "int decimal(20,0) float string string string timestamp timestamp date json json json")
	wantLines(t, batches, `{"a":255,"b":18446744073709551615,"c":1.1,"d":"x","e":"P14M2DT3.04S","f":"2031-02-03T04:05:06.123456789","g":"infinity",`+
		`"h":"2031-02-03T04:05:06.007","i":"-infinity","j":[{"n":9007199254740997,"p":0.10,"f":"NaN"},null],"k":{"1":["a"],"2":null},"l":{"[1]":"x"}}`)
}

func TestDuckDBFindsItsOwnValuesInOurCopy(t *testing.T) {
	const query = `select i, if(i % 7 = 0, null, columns(* exclude i)) from (select i, (hash(i) >> 1)::bigint - 4e18::bigint big, (hash(i) % 4e9::ubigint)::uinteger u32,
		i % 3 = 0 flag, i / 7 ratio, md5(i::text) word, 'k' || i % 300 few, 'same' one, encode(i::text) raw, md5(i::text)::uuid id,
		((i - 9000) / 100)::decimal(9,2) d9, ((i - 9000) * 1e9)::decimal(18,3) d18, (hash(i)::hugeint * (i - 9000))::decimal(38,9) d38,
		date '1960-01-01' + i::int d, timestamp '1969-12-31' + to_microseconds(i * 9999991) ts,
		[{'a': if(j = 1, null, i), 'b': range(j), 'm': map {'k': j}} for j in range(i % 4)] nested from range(20000) t(i))`
	d := newDuckDB(t)
	for options, rows := range map[string]string{
		"uncompressed": "100", "snappy": "20000", "gzip": "100",
		"lz4_raw, parquet_version v2": "100", "brotli, parquet_version v2": "100", "zstd, parquet_version v2": "20000",
	} {
		d.save(encode(t, mustRead(t, d.export(query+" limit "+rows, ", row_group_size 8192, compression "+options))...))
		d.want(`select count(*), (select count(*) from (select * replace (to_json(nested) as nested) from 'theirs.parquet' except from 'ours.parquet'))
			from 'ours.parquet'`, rows+"|0")
	}
}
