package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
)

// Audit is an op.Auditor's.
func (s *Service) Audit(entry access.Entry) error {
	_, records, err := s.runs(&op.Call{Caller: op.Caller{Trusted: entry.Door == access.Command}})
	if err != nil {
		return err
	}
	return records.Audit(entry)
}

// plainName fits no URL and no login, in case a caller has given one in a name's place.
func plainName(text string) bool {
	const longest = 400
	return text != "" && len(text) <= longest && !strings.ContainsFunc(text, func(r rune) bool {
		return !unicode.In(r, unicode.L, unicode.M, unicode.N) && !strings.ContainsRune("_. +@-", r)
	})
}

// SubjectOf is an op.Auditor's.
func (s *Service) SubjectOf(ctx context.Context, arguments *setting.Value) (subject access.Subject) {
	if config := arguments.Get("config"); config != nil && config.Text != "" {
		text, _ := spec.Load(ctx, config.Text, spec.Options{Catalog: s.catalog()}) // the call itself says what is wrong
		subject = subjectOf(text, config.Text)
	}
	for _, key := range []string{"pipeline", "id", "run_id", "change_id", "connection", "name"} {
		if name := arguments.Get(key); subject.Target == "" && name != nil && plainName(name.Text) {
			subject.Target = name.Text
		}
	}
	return subject
}

// subjectOf hashes the config without its secrets, which the hash would let someone guess.
func subjectOf(pipeline *spec.Pipeline, config string) access.Subject {
	subject := access.Subject{ConfigHash: fmt.Sprintf("%x", sha256.Sum256([]byte(pipeline.Secrets.Redact(config))))}
	if plainName(pipeline.Name) {
		subject.Target = pipeline.Name
	}
	return subject
}

type listAuditArguments struct {
	Principal string         `json:"principal" doc:"Only this principal's entries."`
	Action    string         `json:"action" doc:"Only those of this operation."`
	Outcome   access.Outcome `json:"outcome" doc:"Only those with this outcome."`
	cursorArgument
}

type entryList struct {
	Entries   []access.Entry `json:"entries"`
	Truncated bool           `json:"truncated,omitempty"`
	Cursor    string         `json:"cursor,omitempty"`
}

func (s *Service) listAudit() *op.Operation {
	return op.New(op.About{
		Name: "list_audit", Command: "audit list", Title: "List the audit trail", CommandOnly: true,
		Scope: access.AuditRead, Route: "GET /v1/audit",
		Description: "Lists who did what, newest first, a page at a time.", Example: "penstock audit list --principal agent --outcome denied",
	}, func(ctx context.Context, call *op.Call, in listAuditArguments) (*entryList, error) {
		before, err := pageStart(in.Cursor, math.MaxInt64)
		if err != nil {
			return nil, err
		}
		_, records, err := s.runs(call)
		if err != nil {
			return nil, err
		}
		list, room := &entryList{Entries: []access.Entry{}}, &pageRoom{}
		return list, records.EachEntry(ctx, before, func(e *store.StoredEntry) bool {
			if !in.picks(&e.Entry) {
				return true
			}
			if !room.takes(e.Entry) {
				list.Truncated, list.Cursor = true, strconv.FormatInt(e.Seq+1, 10)
				return false
			}
			list.Entries = append(list.Entries, e.Entry)
			return true
		})
	})
}

func (in *listAuditArguments) picks(e *access.Entry) bool {
	return slices.Contains([]string{"", e.Principal, e.For}, in.Principal) && cmp.Or(in.Action, e.Action) == e.Action && cmp.Or(in.Outcome, e.Outcome) == e.Outcome
}

func (l *entryList) Summary() any {
	return struct {
		Entries int `json:"entries"`
	}{len(l.Entries)}
}

func (l *entryList) Show(screen *op.Screen) {
	if len(l.Entries) == 0 {
		screen.Line("No entries.")
		return
	}
	rows := [][]string{{"SEQ", "AT", "WHO", "DOOR", "ACTION", "TARGET", "OUTCOME", "CODE"}}
	for _, e := range l.Entries {
		rows = append(rows, []string{strconv.FormatInt(e.Seq, 10), clockText(e.At), (&access.Principal{Name: cmp.Or(e.Principal, e.Address), For: e.For}).Identity(), string(e.Door), e.Action, e.Target, string(e.Outcome), string(e.Code)})
	}
	screen.Table(rows)
	showMore(screen, l.Cursor)
}
