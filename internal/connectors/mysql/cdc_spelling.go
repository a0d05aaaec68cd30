package mysql

import (
	"bytes"
	"context"
	"encoding/binary"
	"regexp"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/penstock-io/penstock/fault"
)

// phraseIn reads a logged statement, which is in the character set and the sql_mode of its session, up to its verb.
func (f *follower) phraseIn(ctx context.Context, e *replication.QueryEvent) (phrase, error) {
	const mssql, noBackslashEscapes = 1 << 10, 1 << 20
	sql := e.Query
	mode, collation := sessionOf(e.StatusVars)
	if collation != 0 && bytes.ContainsFunc(sql, func(r rune) bool { return r >= utf8.RuneSelf }) {
		set, err := f.charsets.of(ctx, collation)
		if err != nil {
			return nil, err
		}
		// A statement that cannot be converted has bytes in a literal, and the rest of it is still read.
		if converted, err := set.toUTF8(ctx, sql); err == nil && utf8.Valid(converted) {
			sql = converted
		} else if ctx.Err() != nil || (err != nil && problemIn(err).Code != fault.DataEncoding) {
			return nil, err
		}
	}
	if mode&noBackslashEscapes != 0 {
		sql = bytes.ReplaceAll(sql, []byte(`\`), []byte(`\\`))
	}
	if mode&mssql != 0 && f.conn.maria {
		sql = regexp.MustCompile(`\[([^\]]*)\]`).ReplaceAll(sql, []byte("`$1`"))
	}
	p := phraseOf(string(sql))
	if p.starts("set", "statement") {
		p, _ = p.after("for")
	}
	// MariaDB's ANALYZE runs its statement.
	if p.take("analyze") && p.take("format", "=") {
		p.next()
	}
	return p, nil
}

// sessionOf reads a statement's status variables, of which those that are wanted come first, as far as their sizes are known.
func sessionOf(variables []byte) (sqlMode, clientCollation uint64) {
	const flags, mode, increment, charsets, catalog = 0, 1, 3, 4, 6
	for len(variables) > 1 {
		code, value := variables[0], variables[1:]
		size, known := map[byte]int{flags: 4, mode: 8, increment: 4, charsets: 6, catalog: 1 + int(value[0])}[code]
		switch {
		case !known || size > len(value):
			return sqlMode, 0
		case code == mode:
			sqlMode = binary.LittleEndian.Uint64(value)
		case code == charsets:
			return sqlMode, uint64(binary.LittleEndian.Uint16(value))
		}
		variables = value[size:]
	}
	return sqlMode, 0
}
