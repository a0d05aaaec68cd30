//go:build unix

package main

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

// shape is an input of an unusual form. Its size follows the number of rows.
type shape struct {
	name, path, format string
	// forDuckDB reads it as a table, and digest is what is summed up of an output's rows.
	forDuckDB, digest string
	write             func(path string, rows int) error
}

var shapes = []shape{
	{"wide", "wide.csv", "jsonl", "'wide.csv'", "sum(hash(columns(*)))", writeWide},
	{"sparse", "sparse.jsonl", "csv", "read_json('sparse.jsonl', map_inference_threshold = -1, field_appearance_threshold = 0)", "sum(hash(id, k0, k1, k150, k298, k299))", writeSparse},
	{"large-cells", "large.csv", "jsonl", "read_csv('large.csv', sample_size = 10)", "sum(hash(id, body))", writeLargeCells},
	{"small-files", "small", "jsonl", "'small/*.csv'", "sum(hash(id, name, amount))", writeSmallFiles},
}

func (l *lab) shapeRaces() (races []race) {
	for _, s := range shapes {
		ours, peer := "ours."+s.format, "peer."+s.format
		digest := func(file string) string { return duckdb(fmt.Sprintf("select count(*), %s from '%s'", s.digest, file)) }
		races = append(races, race{
			name: s.name, peerName: "DuckDB COPY", reset: "rm -f ours.* peer.*",
			prepare:   func() error { return s.write(filepath.Join(l.dir, s.path), l.rows) },
			ours:      l.copyTo(s.path, ours, ""),
			peer:      duckdb(fmt.Sprintf("copy (from %s) to '%s'", s.forDuckDB, peer)) + " && sync " + peer,
			ourDigest: digest(ours), peerDigest: digest(peer),
		})
	}
	return races
}

// writeWide writes 500 columns of numbers and words, in a fiftieth of the rows.
func writeWide(path string, rows int) error {
	const width = 500
	return writeFile(path, func(out *bufio.Writer, random *rand.Rand) {
		for cell := range width * (1 + rows/50) {
			switch {
			case cell < width:
				fmt.Fprint(out, "c", cell)
			case cell%2 == 0:
				fmt.Fprint(out, random.IntN(100_000))
			default:
				fmt.Fprint(out, "word", random.IntN(1000))
			}
			fmt.Fprint(out, map[bool]string{false: ",", true: "\n"}[cell%width == width-1])
		}
	})
}

// writeSparse writes a fifth of the rows, each with an id and 6 of 300 other keys.
func writeSparse(path string, rows int) error {
	return writeFile(path, func(out *bufio.Writer, random *rand.Rand) {
		for id := range rows / 5 {
			fmt.Fprint(out, `{"id":`, id)
			for _, key := range random.Perm(300)[:6] {
				fmt.Fprintf(out, []string{`,"k%d":%d`, `,"k%d":"word%d"`}[key%2], key, random.IntN(100_000))
			}
			fmt.Fprintln(out, "}")
		}
	})
}

// writeLargeCells writes a quoted cell of 1 MB for each 5,000 rows.
func writeLargeCells(path string, rows int) error {
	body := strings.Repeat("Some text, a \"\"quote\"\" and a line end.\n", 1_000_000/37)
	return writeFile(path, func(out *bufio.Writer, _ *rand.Rand) {
		fmt.Fprintln(out, "id,body")
		for id := range max(rows/5000, 1) {
			fmt.Fprintf(out, "%d,\"%s%[1]d\"\n", id, body)
		}
	})
}

// writeSmallFiles writes ten rows in a file for each 100 rows.
func writeSmallFiles(dir string, rows int) error {
	err := os.Mkdir(dir, 0o777)
	for file := 0; file < max(rows/100, 1) && err == nil; file++ {
		err = writeFile(filepath.Join(dir, fmt.Sprintf("%06d.csv", file)), func(out *bufio.Writer, random *rand.Rand) {
			fmt.Fprintln(out, "id,name,amount")
			for row := range 10 {
				fmt.Fprintf(out, "%d,word%d,%d\n", 10*file+row, random.IntN(1000), random.IntN(100_000))
			}
		})
	}
	return err
}
