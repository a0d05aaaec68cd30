package mysql

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

const positionVersion = 1

// position says that a table has had every transaction before a place.
type position struct {
	Version int `json:"binlog"`
	place
	// Table is a digest of its name and its database's, which may be an operator's secret.
	Table string `json:"table"`
	shape
}

// place is a point between two transactions of a server's log.
type place struct {
	Server string `json:"server"`
	// File is "" while another server's log is joined by GTID, and the offset is not yet known.
	File   string `json:"file,omitempty"`
	Offset uint64 `json:"offset,omitempty"`
	// Born is when the file was begun, which tells it from another of the same name.
	Born uint32 `json:"born,omitempty"`
	// GTIDs is nil on a server without them.
	GTIDs *string `json:"gtids,omitempty"`
}

func (p place) String() string {
	if p.File == "" && p.GTIDs != nil {
		return "GTID " + fault.Cut(*p.GTIDs, 100)
	}
	return p.File + ":" + strconv.FormatUint(p.Offset, 10)
}

func fileNumber(name string) int {
	number, _ := strconv.Atoi(name[strings.LastIndexByte(name, '.')+1:]) // 0 for no file
	return number
}

// compare orders places in one server's log.
func (p place) compare(other place) int {
	if p.File == other.File {
		return cmp.Compare(p.Offset, other.Offset)
	}
	return cmp.Compare(fileNumber(p.File), fileNumber(other.File))
}

// relate orders any two places, if something tells.
func (p place) relate(other place) (order int, related bool) {
	if p.Server == other.Server && p.File != "" && other.File != "" {
		return p.compare(other), p.File != other.File || p.Born == other.Born
	}
	if p.GTIDs == nil || other.GTIDs == nil {
		return 0, false
	}
	ahead, behind := covers(*p.GTIDs, *other.GTIDs, false), covers(*other.GTIDs, *p.GTIDs, false)
	return pick(ahead, 1, 0) - pick(behind, 1, 0), ahead || behind
}

// tag is enough of a server's identity to tell it from its replicas.
func (p place) tag() string { return p.Server[:min(len(p.Server), 10)] }

// spell is the Position of the changes of a transaction that starts here.
func (p place) spell(gtid string) string {
	return strings.TrimSpace(p.String() + "@" + p.tag() + " " + gtid)
}

func (p *position) text() connector.Position {
	text, _ := json.Marshal(p) // strings and numbers always marshal
	return connector.Position(text)
}

func parsePosition(text connector.Position) (p position, _ *fault.Error) {
	err := json.Unmarshal([]byte(text), &p)
	switch {
	case p.Version > positionVersion:
		return p, fault.New(fault.StoreNewer, "the position has version %d, and this release knows %d", p.Version, positionVersion).Suggest("Use the release that wrote it.")
	case err != nil || p.Version < 1 || (p.File == "" && p.GTIDs == nil):
		return p, fault.New(fault.SourceReplaced, "the position is not one in a binary log: the source or its read mode has changed")
	}
	return p, nil
}

// locate gives the table its position, if it has one from which the log can go on.
func (k *capture) locate(ctx context.Context, t *capturedTable) error {
	text := k.From[t.Name]
	if text == "" {
		return nil
	}
	at, problem := parsePosition(text)
	switch {
	case problem != nil:
		return problem
	case at.Table != t.digest:
		return fault.New(fault.SourceReplaced, "the position of %s is that of a table in another database", t.Name)
	case at.Dropped:
		return fault.New(fault.SourceReplaced, "%s is not the table that was copied, but another by its name", t.Name)
	}
	gap := func(cause string) error {
		return fault.New(fault.SourceGap, "changes to %s after %s may be missing: %s", t.Name, at.place, cause)
	}
	const reset = "the log has been reset, or this is another server with the same id"
	log, same := k.log, at.Server == k.log.end.Server
	size, kept := log.sizes[at.File]
	switch {
	case at.GTIDs != nil && log.end.GTIDs != nil && !covers(log.executed, *at.GTIDs, true) && same:
		return gap(reset)
	case same && kept:
		if born, err := log.born(ctx, at.File); err != nil {
			return err
		} else if born != at.Born || at.Offset > size {
			return gap(reset)
		}
	case same && at.File != "" && fileNumber(at.File) >= fileNumber(log.end.File):
		return gap(reset)
	case (at.GTIDs == nil || log.end.GTIDs == nil) && same:
		return gap("the server has purged that file, as it does past binlog_expire_logs_seconds")
	case !same && (at.GTIDs == nil || log.end.GTIDs == nil || *at.GTIDs == "" || !covers(log.executed, *at.GTIDs, true)):
		return fault.New(fault.SourceReplaced, "the position of %s is in another server's log, and this one has not logged the same transactions", t.Name).
			Suggest("If it is a replica, it needs GTIDs and must have caught up. Otherwise run with resync to copy the stream again.")
	default:
		at.place = place{Server: log.end.Server, GTIDs: at.GTIDs}
	}
	t.at, t.placed = at, true
	return nil
}

func (*source) Compare(a, b connector.Position) (order int, related bool) {
	first, wrong := parsePosition(a)
	second, alsoWrong := parsePosition(b)
	order, related = first.relate(second.place)
	return order, related && wrong == nil && alsoWrong == nil && first.Table == second.Table && first.Dropped == second.Dropped
}

func (*source) Had(position connector.Position) func(record.Change) bool {
	at, _ := parsePosition(position) // a wrong one has had nothing
	var last string
	var had bool
	return func(change record.Change) bool {
		if change.Position != last {
			last, had = change.Position, at.had(change.Position)
		}
		return had
	}
}

// had reads what spell has written.
func (p place) had(change string) bool {
	at := strings.LastIndexByte(change, '@')
	colon := strings.LastIndexByte(change[:max(at, 0)], ':')
	if colon < 0 {
		return false
	}
	tag, gtid, _ := strings.Cut(change[at+1:], " ")
	if offset, err := strconv.ParseUint(change[colon+1:at], 10, 64); err == nil && tag == p.tag() && p.File != "" {
		return p.compare(place{File: change[:colon], Offset: offset}) > 0
	}
	return p.GTIDs != nil && gtid != "" && covers(*p.GTIDs, gtid, false)
}

func (s *source) Mark(ctx context.Context) (connector.Position, error) {
	c, err := s.connect(ctx)
	if err != nil {
		return "", err
	}
	defer c.close()
	log, err := c.describeLog(ctx)
	if err != nil {
		return "", c.reading().explain(ctx, "find the end of the log", err)
	}
	return (&position{Version: positionVersion, place: log.end}).text(), nil
}

func (*source) Reached(position, mark connector.Position) bool {
	at, wrong := parsePosition(position)
	end, alsoWrong := parsePosition(mark)
	return wrong == nil && alsoWrong == nil && at.Server == end.Server && at.File != "" && at.compare(end.place) >= 0
}
