package mysql

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	my "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// ledgerColumns are sqltable's, in types that an index can have and that compare exactly.
const ledgerColumns = ` (pipeline varbinary(700) NOT NULL, tables varbinary(700) NOT NULL, stream varbinary(1400) NOT NULL, version int NOT NULL,
	epoch bigint NOT NULL, position longblob NOT NULL, target varbinary(700) NOT NULL, PRIMARY KEY (pipeline, tables, stream)) ENGINE = InnoDB ROW_FORMAT = DYNAMIC`

const lockPatience = 15 * time.Second

func (*session) Syntax() sqltable.Syntax { return syntax }

func (s *session) ledgerName() (tableName, error) {
	name, problem := s.locate(s.run.LedgerSchema(), sqltable.LedgerName)
	if problem != nil {
		return name, problem
	}
	return name, nil
}

func (s *session) FindLedger(ctx context.Context) (string, error) {
	name, err := s.ledgerName()
	if err != nil {
		return "", err
	}
	found, err := s.lookUp(ctx, name)
	return pick(found == nil, "", name.sql()), s.explain(ctx, "look for the table "+sqltable.LedgerName, err)
}

func (s *session) QueryLedger(ctx context.Context, sql string, arguments ...string) (found [][]string, _ error) {
	var bound strings.Builder
	copied := 0
	for _, token := range phraseOf(sql) {
		if n, err := strconv.Atoi(strings.TrimPrefix(token.Text, "$")); err == nil && token.Text[0] == '$' {
			bound.WriteString(sql[copied:token.Start] + "_binary" + literal(arguments[n-1]))
			copied = token.End()
		}
	}
	bound.WriteString(sql[copied:])
	if bound.Len() >= s.main.longestPacket {
		return nil, fault.New(fault.SinkFailed, "the positions take %d bytes, more than the server's max_allowed_packet", bound.Len()).Suggest("Raise max_allowed_packet.")
	}
	rows, err := s.main.query(ctx, bound.String())
	for _, r := range rows {
		found = append(found, r)
	}
	return found, s.explain(ctx, "keep positions in "+sqltable.LedgerName, err)
}

// lockName makes one that is short enough. The names of locks are the whole server's.
func lockName(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("'penstock %x'", sum[:20])
}

// Each transaction of a run holds a lock that is named after the pipeline. That is how a later run finds its
// connection, and what keeps the epoch still during a transaction.
func (s *session) ownerLock() string {
	ledger, _ := s.ledgerName() // without a database, the pipeline's name alone will do
	return lockName("run", ledger.schema, s.run.Owner())
}

func (s *session) lock(ctx context.Context, name string, patience time.Duration) (bool, error) {
	got, err := s.main.row(ctx, fmt.Sprintf("SELECT get_lock(%s, %d)", name, patience/time.Second))
	return err == nil && got[0] == "1", err
}

func (s *session) Claim(ctx context.Context, table *sqltable.Table) error {
	got, err := s.lock(ctx, lockName("table", s.targets[table.SQL].name.sql()), lockPatience)
	if err == nil && !got {
		return fault.New(fault.SinkConflict, "another run has been writing to %s for more than %s", table.Name, lockPatience).Suggest("Run again when it has ended.")
	}
	return s.explain(ctx, "wait for "+table.Name, err)
}

func (s *session) Begin(ctx context.Context) error {
	got, err := s.lock(ctx, s.ownerLock(), lockPatience)
	if err == nil && !got {
		return fault.New(fault.SinkConflict, "another run of the pipeline is in a transaction")
	}
	return s.explain(ctx, "start writing", err)
}

// own lets a run that keeps no positions be found too, and ends the one that it takes over from.
func (s *session) own(ctx context.Context) error {
	if s.run.TakesOver {
		return s.evict(ctx)
	}
	_, err := s.lock(ctx, s.ownerLock(), 0)
	return err
}

func (s *session) evict(ctx context.Context) error {
	for deadline, patience := time.Now().Add(lockPatience), time.Duration(0); time.Now().Before(deadline); patience = time.Second {
		if got, err := s.lock(ctx, s.ownerLock(), patience); err != nil || got {
			return err
		}
		holder, err := s.main.row(ctx, "SELECT coalesce(is_used_lock("+s.ownerLock()+"), 0)")
		if err == nil && holder.int(0) != 0 {
			err = s.main.exec(ctx, "KILL "+holder[0])
		}
		if serverError(err, my.ER_KILL_DENIED_ERROR) != nil {
			return fault.New(fault.SinkConflict, "an earlier run of the pipeline is in a transaction as another user, so this one cannot end it").
				Suggest("Stop that run, or connect as the same user.")
		} else if err != nil && serverError(err, my.ER_NO_SUCH_THREAD) == nil {
			return err
		}
	}
	return fault.New(fault.SinkConflict, "the transaction of an earlier run of the pipeline was not rolled back within %s", lockPatience)
}

func (s *session) Seize(ctx context.Context) error {
	if err := s.evict(ctx); err != nil {
		return s.explain(ctx, "take over from an earlier run", err)
	}
	if table, err := s.FindLedger(ctx); err != nil || table != "" {
		return err
	}
	name, _ := s.ledgerName() // it has just been found
	return s.explain(ctx, "create the table "+sqltable.LedgerName, s.side.exec(ctx, "CREATE TABLE IF NOT EXISTS "+name.sql()+ledgerColumns))
}

// A table has no identity in MySQL, so it is given one at the end of its comment. One that the user may not alter is
// known only by its name.
const idPrefix, unmarked = markPrefix + "id=", "unmarked "

func idOf(table *sqltable.Table, comment string) string {
	if !strings.Contains(comment, idPrefix) {
		return unmarked + table.SQL
	}
	return regexp.MustCompile(idPrefix + `\w*`).FindString(comment)
}

// identify marks a table when the session first meets it, unless positions already know it by its name.
func (s *session) identify(ctx context.Context, table *sqltable.Table) error {
	t := s.targets[table.SQL]
	tried := t.identified
	if t.identified = true; tried || !strings.HasPrefix(table.ID, unmarked) {
		return nil
	}
	ledger, err := s.ledgerName()
	if err != nil {
		return err
	}
	if known, err := s.QueryLedger(ctx, "SELECT 1 FROM "+ledger.sql()+" WHERE target = $1 LIMIT 1", table.ID); err != nil || (known != nil && !t.created) {
		return err
	}
	// Another pipeline may be marking it too.
	if err := s.Claim(ctx, table); err != nil {
		return err
	}
	now, err := s.side.define(ctx, t.name, t.sql)
	if err != nil {
		return err
	}
	if !strings.Contains(now.comment, idPrefix) {
		now.comment = strings.TrimSpace(now.comment + " " + idPrefix + strings.ToLower(rand.Text()[:16]))
		if err = s.alterIfAllowed(ctx, t, " COMMENT = "+literal(now.comment)); denied(err) || serverError(err, my.ER_TOO_LONG_TABLE_COMMENT) != nil {
			now.comment, err = "", nil
		}
	}
	table.ID = idOf(table, now.comment)
	return err
}

// Identify is never needed, since Describe gives every table an ID.
func (*session) Identify(_ context.Context, table *sqltable.Table) (string, error) {
	return table.ID, nil
}
