package mysql

import (
	"context"
	"slices"

	my "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// loader writes one Load. Its statements go in their rows' order, many in a packet, so the last of a key wins and
// the server alone compares keys.
type loader struct {
	*session
	*sqltable.Load
	target *target
	// all and key are positions in Rows.
	all, key []int
	// unique says that a unique index is on the key.
	unique bool
	// units describes the packet in statements, and starts has the offset of each statement.
	units  []unit
	starts []int
}

func (s *session) newLoader(load *sqltable.Load) *loader {
	l := &loader{session: s, Load: load, target: s.targets[load.Table.SQL]}
	for i, place := range load.Places {
		if l.all = append(l.all, i); slices.Contains(load.Key, place) {
			l.key = append(l.key, i)
		}
	}
	l.target.stream, l.unique = load.Table.Stream, l.target.definition.uniqueOn(l.names(l.key))
	return l
}

func (s *session) Load(ctx context.Context, load *sqltable.Load) error {
	l := s.newLoader(load)
	err := l.provideIndex(ctx)
	if err == nil {
		err = l.write(ctx, s.deferred(l.target))
	}
	return s.explain(ctx, "write to "+load.Table.Name, err)
}

func (l *loader) write(ctx context.Context, deferred bool) error {
	if deferred {
		l.suspect()
	}
	if err := l.checkLinks(ctx, l.target, !deferred); err != nil {
		return err
	}
	if loaded, err := l.bulk(ctx); loaded || err != nil {
		return err
	}
	// After a refusal fewer rows go at once, until the one at fault is alone.
	for row, window := 0, l.Rows.Rows; row < l.Rows.Rows; {
		l.pack(row, window)
		var err error
		if row, window, err = l.deliver(ctx, window); err != nil {
			return err
		}
	}
	return nil
}

// deliver sends the packet, and returns where to go on and with how many rows.
func (l *loader) deliver(ctx context.Context, window int) (row, nextWindow int, _ error) {
	var outcomes []outcome
	var failure error
	for _, packet := range l.packets(len(l.statements)) {
		if l.oversized(packet) {
			failure = &my.MyError{Code: my.ER_TOO_BIG_ROWSIZE, Message: "it is larger than max_allowed_packet allows"}
		} else {
			var more []outcome
			more, failure = l.send(ctx, l.target, packet, nil)
			outcomes = append(outcomes, more...)
		}
		if failure != nil {
			break
		}
	}
	refusal := l.refusedRow(l.Table.Name, failure)
	if refusal == nil && failure != nil {
		return 0, 0, failure
	}
	for _, u := range l.units {
		cause, begun := refusal, len(outcomes) > 0
		if len(outcomes) >= u.statements {
			var err error
			if cause, err = l.review(u, outcomes[:u.statements]); err != nil {
				return 0, 0, err
			}
			outcomes = outcomes[u.statements:]
			if cause != nil && !u.moves {
				if err := l.Refuse(u.first, cause); err != nil {
					return 0, 0, err
				}
			}
			if cause == nil || !u.moves {
				continue
			}
		}
		// A statement that fails has no effect, but a move has several.
		if l.keep(u.start); u.moves && begun {
			if _, err := l.send(ctx, l.target, []byte("ROLLBACK TO "+moveSavepoint), nil); err != nil {
				return 0, 0, err
			}
		}
		if u.together {
			return u.first, (u.end - u.first + 1) / 2, nil
		}
		return u.end, 1, l.Refuse(u.first, cause)
	}
	l.keep(len(l.statements))
	return l.units[len(l.units)-1].end, min(2*window, l.Rows.Rows), nil
}

func (l *loader) oversized(packet []byte) bool { return len(packet) >= l.main.longestPacket-1 }

// packets returns the statements up to an offset: together or, if that is too large, one by one.
func (l *loader) packets(end int) (packets [][]byte) {
	if !l.oversized(l.statements[:end]) {
		return [][]byte{l.statements[:end]}
	}
	for _, start := range slices.Backward(l.starts) {
		if start < end {
			packets, end = append(packets, l.statements[start:end]), start-len(";")
		}
	}
	slices.Reverse(packets)
	return packets
}

// keep journals the statements up to an offset.
func (l *loader) keep(end int) {
	for _, packet := range l.packets(end) {
		l.journal.add(packet, nil)
	}
}

// review looks at what a unit's statements have matched, and returns why its row is refused, if it is.
func (l *loader) review(u unit, outcomes []outcome) (*fault.Error, error) {
	if u.together || l.Mode == connector.Append {
		return u.unmatched, nil
	}
	var matched, ousted int64
	if matched = outcomes[0].rows; u.moves {
		ousted, matched = outcomes[1].rows, outcomes[2].rows
	}
	if matched == 0 && u.unmatched != nil {
		return u.unmatched, nil
	}
	if l.run.Surplus == nil || max(matched, ousted) < 2 {
		return nil, nil
	}
	if step := l.step(u.first); step == sqltable.Remove || step == sqltable.Flag {
		return nil, l.run.Surplus(0, matched-1)
	}
	return nil, l.run.Surplus(max(matched-1, 0), max(ousted-1, 0))
}

func (l *loader) step(row int) sqltable.Step {
	return pick(l.Mode == connector.Delete, sqltable.Remove, l.Step(row))
}

func (l *loader) column(i int) *column { return &l.target.definition.columns[l.Places[i]] }

func (l *loader) names(positions []int) (names []string) {
	for _, i := range positions {
		names = append(names, l.column(i).name)
	}
	return names
}

// positions finds those of the table's columns that the rows have.
func (l *loader) positions(names []string) (positions []int) {
	all := l.names(l.all)
	for _, name := range names {
		if i := slices.Index(all, name); i >= 0 {
			positions = append(positions, i)
		}
	}
	return positions
}

// provideIndex keeps each row's lookup from scanning the table, where that would tell.
func (l *loader) provideIndex(ctx context.Context) error {
	const many, prefix = 100, "(100)"
	key := l.names(l.key)
	if l.Mode == connector.Append || l.Rows.Rows < many || l.target.searched ||
		slices.ContainsFunc(l.target.definition.indexes, func(i index) bool { return slices.Contains(key, i.columns[0]) }) {
		return nil
	}
	l.target.searched = true
	err := l.alterIfAllowed(ctx, l.target, " ADD INDEX "+sqltable.OwnPrefix+"lookup ("+sqltable.List(l.key, ", ", func(i int) string {
		kind := l.column(i).kind
		return l.quoted(i) + pick(kind.long() || ((kind.family == texts || kind.family == binaries) && kind.size > 100), prefix, "")
	})+")")
	if refusal := serverError(err); refusal != nil {
		warning := fault.New(fault.SinkKey, "%s has no index on the key and could not be given one, so each row scans it: %s", l.Table.Name, l.words(refusal)).
			At("key").Suggest("Add a unique index on the key's columns.")
		warning.Stream = l.Table.Stream
		l.run.Warn(warning)
		return nil
	}
	return err
}
