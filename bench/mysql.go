//go:build unix

package main

import (
	"fmt"
)

// mariaSettings keep all the rows in the server's memory.
var mariaSettings = []string{"--innodb-buffer-pool-size=1G", "--character-set-server=utf8mb4", "--default-time-zone=+00:00"}

// loadMariaDB makes a table of the CSV file's rows.
func (l *lab) loadMariaDB() (err error) {
	_, err = l.shell(l.mariadb(`create table t (id bigint primary key, first_name text, country text, amount decimal(12,2), created_at timestamp null, active bool, attributes json);
		load data local infile 'in.csv' into table t character set utf8mb4 fields terminated by ',' enclosed by '"' ignore 1 lines (id, first_name, country, amount, @at, @active, attributes)
		set created_at = left(@at, 19), active = @active = 'true'`))
	return err
}

func (l *lab) mariadb(sql string) string {
	return fmt.Sprintf("mariadb --no-defaults --default-character-set=utf8mb4 --local-infile --quick --batch --skip-column-names -uroot -h127.0.0.1 -P%d %s -e %s",
		l.maria.Port, l.mariaDatabase, quote(sql))
}

// mysqlRace relies on rows without NULL, which the client does not spell as COPY does.
func (l *lab) mysqlRace() race {
	return race{
		name: "mysql-to-postgres", prepare: l.loadMariaDB, peerName: "mariadb piped into psql's COPY", reset: l.psql(l.sink, "truncate t"),
		ours:      fmt.Sprintf("exec %s run --from %s --to %s --table t", quote(l.penstock), quote(l.maria.URL(l.mariaDatabase)), quote(l.sink)),
		peer:      l.mariadb("select * from t") + " | PGTZ=UTC " + l.psql(l.sink, "copy t from stdin"),
		ourDigest: l.psql(l.sink, tableDigest), peerDigest: l.psql(l.sink, tableDigest),
	}
}
