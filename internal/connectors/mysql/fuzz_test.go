package mysql

import (
	"testing"

	my "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/penstock-io/penstock/connector/connectortest"
	jsonformat "github.com/penstock-io/penstock/internal/format/json"
	"github.com/penstock-io/penstock/record"
)

func FuzzStatements(f *testing.F) {
	for _, seed := range []string{
		"CREATE TABLE `t` (\n  `id` int unsigned NOT NULL AUTO_INCREMENT,\n  `e` enum('a','b''c') CHARACTER SET latin1 DEFAULT 'a' COMMENT 'x',\n  `d` decimal(12,2) GENERATED ALWAYS AS (`id` + 1) VIRTUAL,\n" +
			"  PRIMARY KEY (`id`),\n  UNIQUE KEY `u` (`e`(3)),\n  CONSTRAINT `f` FOREIGN KEY (`id`) REFERENCES `o`.`p` (`id`) ON DELETE CASCADE,\n  CONSTRAINT `c` CHECK (`id` > 0)\n) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4",
		"ALTER /*!50100 IGNORE */ TABLE d.t ADD COLUMN (a int DEFAULT 6), CHANGE a b text, DROP PARTITION p, RENAME TO u # why",
		"RENAME TABLE a TO b, d.c TO `e`", "DROP TABLE IF EXISTS a, b", "insert ignore into d.t select 1", "ROLLBACK TO SAVEPOINT s",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		p, end := phraseOf(sql), 0
		for _, token := range p {
			if token.Start < end || token.Text == "" || sql[token.Start:token.End()] != token.Text {
				t.Fatalf("the token %q is not at %d", token.Text, token.Start)
			}
			end = token.End()
		}
		for _, c := range parseDefinition(tableName{"d", "t"}, sql).columns {
			if c.kind == nil {
				t.Fatalf("the column %q has no type", c.name)
			}
		}
		clauses, _ := p.split()
		for _, clause := range clauses {
			new(shape).alteredBy(clause)
		}
		// No table is followed, so no statement can be a gap.
		nothing := &follower{capture: &capture{conn: &conn{}, out: &connectortest.Collector{}}}
		if err := nothing.understand("d", p, false); err != nil {
			t.Fatal(err)
		}
	})
}

func FuzzRows(f *testing.F) {
	kinds := []byte{my.MYSQL_TYPE_TINY, my.MYSQL_TYPE_LONGLONG, my.MYSQL_TYPE_BIT, my.MYSQL_TYPE_FLOAT, my.MYSQL_TYPE_DOUBLE, my.MYSQL_TYPE_NEWDECIMAL,
		my.MYSQL_TYPE_DATE, my.MYSQL_TYPE_DATETIME, my.MYSQL_TYPE_TIMESTAMP, my.MYSQL_TYPE_TIME, my.MYSQL_TYPE_JSON, my.MYSQL_TYPE_VAR_STRING, my.MYSQL_TYPE_BLOB}
	for i := range kinds {
		f.Add(uint8(i), uint16(0), []byte("\x00\x0b\xef\x07\x02\x03\x04\x05\x06\x00\x00\x00\x00"))
	}
	f.Fuzz(func(t *testing.T, choice uint8, flags uint16, row []byte) {
		field := &my.Field{Type: kinds[int(choice)%len(kinds)], Flag: flags}
		kind := typeOfResult(field)
		batch := &record.Batch{Columns: []record.Column{{Type: kind.holds}}}
		if decodeRow(batch, []*cellReader{{kind: kind, zeroDates: nullify}}, []*my.Field{field}, row) >= 0 {
			return
		}
		if column := &batch.Columns[0]; column.Len() != 1 || jsonformat.Check(column.AppendJSON(nil, 0)) != nil {
			t.Errorf("got %d cells: %s", column.Len(), column.AppendJSON(nil, 0))
		}
	})
}
