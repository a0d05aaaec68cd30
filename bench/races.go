//go:build unix

package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/penstock-io/penstock/internal/s3test"
)

// race is one move, as shell commands.
type race struct {
	name, peerName string
	ours, peer     string
	// prepare, if set, runs once before the first round.
	prepare func() error
	// reset runs, untimed, before each side.
	reset string
	// ourDigest and peerDigest print the same text if the outputs agree.
	ourDigest, peerDigest string
	// round, if set, takes the place of the commands.
	round func(round int) (own, peer outcome, err error)
}

// fileDigest hashes every value of every row in its own type, so that only spelling may differ.
func fileDigest(file, attributes string) string { return duckdb(digestQuery(file, attributes)) }

func digestQuery(file, attributes string) string {
	return fmt.Sprintf(`select count(*), sum(hash(id, first_name, country, amount::decimal(12,2), created_at::timestamptz, active, %s)) from '%s'`, attributes, file)
}

const tableDigest = "select count(*), sum(hashtextextended(t::text, 0)) from t"

func duckdb(sql string) string { return "duckdb -unsigned -noheader -list -c " + quote(sql) }

const (
	bucket   = "bench"
	inBucket = "s3://" + bucket + "/"
)

func (l *lab) buildPlugin() error {
	if output, err := exec.Command("go", "build", "-o", filepath.Join(l.dir, "plugins", "relay"), "./bench/relay").CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
}

// upload sends a file in one request, with no checksum.
func (l *lab) upload(file string) string {
	return fmt.Sprintf("curl -fsS --noproxy '*' --aws-sigv4 aws:amz:us-east-1:s3 -u %s:%s -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' -T %s %s/%s/%[3]s",
		s3test.AccessKey, s3test.SecretKey, file, l.objects.URL(), bucket)
}

func (l *lab) copyTo(from, to, more string) string {
	return fmt.Sprintf("exec %s run --from %s --to %s %s", quote(l.penstock), quote(from), quote(to), more)
}

func (l *lab) races() []race {
	objectDigest := func(key string) string {
		return duckdb(l.objects.ForDuckDB() + digestQuery(inBucket+key, "attributes"))
	}
	copyTo := l.copyTo
	asJSON := l.psql(l.source, "copy (select row_to_json(t) from t) to stdout") + " > peer.jsonl && sync peer.jsonl"
	const hello = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}`
	// Penstock syncs its file, so its peers do too.
	return []race{{
		name: "csv-to-jsonl", peerName: "DuckDB COPY", reset: "rm -f ours.* peer.*",
		ours:      copyTo("in.csv", "ours.jsonl", ""),
		peer:      duckdb("copy (from 'in.csv') to 'peer.jsonl' (format json)") + " && sync peer.jsonl",
		ourDigest: fileDigest("ours.jsonl", "attributes"), peerDigest: fileDigest("peer.jsonl", "attributes"),
	}, {
		name: "csv-transformed", peerName: "DuckDB COPY",
		reset: "rm -f ours.* peer.*; echo " + quote(`{name: p, source: {type: file, path: in.csv}, sink: {type: file, path: ours.jsonl}, `+
			`transforms: [{type: filter, where: 'amount >= 2500 && country != "US"'}, {type: set, columns: {tripled: amount * 3}}]}`) + " > transformed.yaml",
		ours:      "exec " + quote(l.penstock) + " run transformed.yaml --store memory",
		peer:      duckdb("copy (select *, amount * 3 as tripled from 'in.csv' where amount >= 2500 and country != 'US') to 'peer.jsonl' (format json)") + " && sync peer.jsonl",
		ourDigest: fileDigest("ours.jsonl", "attributes, tripled::decimal(12,2)"), peerDigest: fileDigest("peer.jsonl", "attributes, tripled::decimal(12,2)"),
	}, {
		name: "jsonl-to-csv", peerName: "DuckDB COPY", reset: "rm -f ours.* peer.*; [ -f in.jsonl ] || (" + copyTo("in.csv", "in.jsonl", "") + ")",
		ours:      copyTo("in.jsonl", "ours.csv", ""),
		peer:      duckdb("copy (from 'in.jsonl') to 'peer.csv'") + " && sync peer.csv",
		ourDigest: fileDigest("ours.csv", "attributes"), peerDigest: fileDigest("peer.csv", "attributes"),
	}, {
		name: "plugin-to-jsonl", peerName: "the same source, built in", prepare: l.buildPlugin,
		reset:     "rm -f ours.* peer.*; echo '{name: p, source: {type: relay, path: in.csv}, sink: {type: file, path: ours.jsonl}}' > plugin.yaml",
		ours:      "exec " + quote(l.penstock) + " run plugin.yaml --connectors.path plugins --store memory",
		peer:      copyTo("in.csv", "peer.jsonl", ""),
		ourDigest: "cksum < ours.jsonl", peerDigest: "cksum < peer.jsonl",
	}, {
		name: "csv-to-parquet", peerName: "DuckDB COPY", reset: "rm -f ours.* peer.*",
		ours:      copyTo("in.csv", "ours.parquet", ""),
		peer:      duckdb("copy (from 'in.csv') to 'peer.parquet'") + " && sync peer.parquet",
		ourDigest: fileDigest("ours.parquet", "attributes"), peerDigest: fileDigest("peer.parquet", "attributes"),
	}, {
		name: "csv-to-s3", peerName: "a local file, then curl", reset: "rm -f peer.*",
		ours:      "export " + strings.Join(l.objects.Environment(), " ") + "; " + copyTo("in.csv", inBucket+"ours.parquet", "--write overwrite"),
		peer:      "(" + copyTo("in.csv", "peer.parquet", "") + ") && " + l.upload("peer.parquet"),
		ourDigest: objectDigest("ours.parquet"), peerDigest: objectDigest("peer.parquet"),
	}, {
		name: "postgres-to-jsonl", peerName: "COPY (SELECT row_to_json …)", reset: "rm -f ours.* peer.*",
		ours:      copyTo(l.source, "ours.jsonl", "--table t"),
		peer:      asJSON,
		ourDigest: fileDigest("ours.jsonl", "to_json(attributes)"), peerDigest: fileDigest("peer.jsonl", "to_json(attributes)"),
	}, {
		name: "postgres-readers", peerName: "COPY (SELECT row_to_json …)",
		reset:     "rm -f ours.* peer.*; echo " + quote(fmt.Sprintf("{name: p, source: {type: postgres, url: %q, table: t, readers: 2}, sink: {type: file, path: ours.jsonl}}", l.source)) + " > readers.yaml",
		ours:      "exec " + quote(l.penstock) + " run readers.yaml --store memory",
		peer:      asJSON,
		ourDigest: fileDigest("ours.jsonl", "to_json(attributes)"), peerDigest: fileDigest("peer.jsonl", "to_json(attributes)"),
	}, {
		name: "postgres-to-postgres", peerName: "binary COPY through psql", reset: l.psql(l.sink, "truncate t"),
		ours:      copyTo(l.source, l.sink, "--table t"),
		peer:      l.psql(l.source, "copy t to stdout (format binary)") + " | " + l.psql(l.sink, "copy t from stdin (format binary)"),
		ourDigest: l.psql(l.sink, tableDigest), peerDigest: l.psql(l.sink, tableDigest),
	}, {
		name: "cdc-catch-up", peerName: "PostgreSQL's subscription", round: l.catchUp,
	}, {
		name: "rest-to-http", peerName: "fetching and sending in turn", round: l.relay,
	}, l.mysqlRace(), l.kafkaRace(), {
		name: "start", peerName: "duckdb -c 'select 1'", reset: "echo " + quote(hello) + " > hello",
		ours:      "exec " + quote(l.penstock) + " mcp < hello > reply",
		peer:      duckdb("select 1") + " > reply",
		ourDigest: "grep -c serverInfo reply", peerDigest: "cat reply",
	}}
}
