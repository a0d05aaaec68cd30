//go:build unix

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"
)

const columns = "id bigint, first_name text, country text, amount numeric(12,2), created_at timestamptz, active bool, attributes jsonb"

// load makes the same rows in a CSV file and in a table, and an empty table in a second database.
func (l *lab) load() (err error) {
	if err := writeCSV(filepath.Join(l.dir, "in.csv"), l.rows); err != nil {
		return err
	}
	for _, url := range []*string{&l.source, &l.sink} {
		if *url, err = l.server.CreateDatabase(context.Background()); err != nil {
			return err
		}
	}
	_, err = l.shell(l.psql(l.source, "create table t ("+columns+", primary key (id))") + " && " +
		l.psql(l.source, "copy t from stdin csv header") + " < in.csv && " +
		l.psql(l.source, "vacuum analyze t") + " && " + l.psql(l.sink, "create table t ("+columns+")") + " && " + l.psql(l.sink, "checkpoint"))
	return err
}

// writeCSV writes seven columns, about 120 bytes a row.
func writeCSV(path string, rows int) error {
	return writeFile(path, func(out *bufio.Writer, random *rand.Rand) {
		pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		fmt.Fprintln(out, "id,first_name,country,amount,created_at,active,attributes")
		for id := 1; id <= rows; id++ {
			fmt.Fprintf(out, `%d,%s,%s,%d.%02d,%s,%s,"{""tier"":""%s"",""score"":%d.%03d,""tags"":[""amber"",""violet""]}"`+"\n",
				id, pick("Ada", "Bruno", "Chen", "Dilara", "Émile"), pick("GB", "DE", "US", "BR", "IN", "JP"), random.IntN(10000), random.IntN(100),
				time.Date(2025, 1, 1, 0, 0, 7*id, 0, time.UTC).Format(time.RFC3339), pick("true", "false"),
				pick("free", "team", "business"), random.IntN(10), random.IntN(1000))
		}
	})
}

// writeFile gives fill the same random numbers each time.
func writeFile(path string, fill func(out *bufio.Writer, random *rand.Rand)) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	fill(out, rand.New(rand.NewPCG(1, 1)))
	return errors.Join(out.Flush(), file.Close())
}
