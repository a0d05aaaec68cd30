package mysql

import (
	"context"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/sqltable"
)

const (
	bulkSavepoint = sqltable.OwnPrefix + "bulk"
	bulkStart     = "SAVEPOINT " + bulkSavepoint + "; LOAD DATA LOCAL INFILE 'rows' INTO TABLE "
)

// bulk sends new rows by LOAD DATA, the fastest way in, and reports whether it has. That statement only warns where
// it skips a row or changes a value, so after any warning it is undone.
func (l *loader) bulk(ctx context.Context) (loaded bool, _ error) {
	if !l.bulkable() {
		return false, nil
	}
	l.file = l.file[:0]
	for row := range l.Rows.Rows {
		for i := range l.all {
			l.file = append(appendField(l.file, &l.Rows.Columns[i], row), '\t')
		}
		l.file[len(l.file)-1] = '\n'
	}
	statements := []byte(l.bulkStatements())
	outcomes, err := l.send(ctx, l.target, statements, l.file)
	switch {
	case err == nil && outcomes[1] == outcome{rows: int64(l.Rows.Rows)}:
		l.journal.add(statements, l.file)
		return true, nil
	case err != nil && (len(outcomes) == 0 || serverError(err) == nil || serverError(err).State == deadlock):
		return false, err
	case err != nil && l.refusedRow("", err) == nil:
		l.main.takesFiles = false // if it is not this statement that is refused, the next will be too
	}
	l.target.collides = l.Mode != connector.Append
	_, err = l.send(ctx, l.target, []byte("ROLLBACK TO "+bulkSavepoint), nil)
	return false, err
}

// deadlock is the state of an error that has ended the transaction.
const deadlock = "40001"

func (l *loader) bulkable() bool {
	const fewest = 50
	if !l.main.takesFiles || l.Rows.Rows < fewest || l.lacking(l.all, needsLabel) != nil ||
		slices.ContainsFunc(l.all, func(i int) bool { return len(l.Rows.Columns[i].Absent) > 0 && !l.absentIsNull(i) }) {
		return false
	}
	likelyNew := l.target.created || l.target.cleared
	if l.Steps != nil {
		likelyNew = l.OnlyInserts()
	}
	return l.Mode == connector.Append || (l.Mode == connector.Upsert && likelyNew && l.unique && !l.target.collides)
}

func (l *loader) bulkStatements() string {
	var fields, converted []string
	for i := range l.all {
		// A bit field would take the digits for its bytes, and a year a 0 for 2000.
		conversion := map[family]string{binaries: "unhex(@)", bitFields: "cast(@ AS unsigned)", years: "cast(@ AS unsigned)"}[l.column(i).kind.family]
		if fields = append(fields, l.quoted(i)); conversion != "" {
			fields[i] = "@" + l.quoted(i)
			converted = append(converted, l.quoted(i)+" = "+strings.Replace(conversion, "@", fields[i], 1))
		}
	}
	return bulkStart + l.target.sql + " CHARACTER SET utf8mb4 (" + strings.Join(fields, ", ") + ")" + pick(converted == nil, "", " SET ") + strings.Join(converted, ", ")
}
