package rest

import (
	"context"
	"net/http"
	"path"
	"slices"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/record"
)

type sourceSettings struct {
	endpointSettings
	Method          string                     `json:"method" address:"true" enum:"GET,POST" default:"GET" doc:"The request's method."`
	Body            *setting.Value             `json:"body" secret:"named" example:"{query: \"{ orders { id } }\"}" doc:"What a POST sends, as JSON."`
	Records         string                     `json:"records" scaffold:"true" example:"$.items[*]" formerly:"records_path" doc:"The JSONPath of the records in a response. By default the response is a list of them, or one."`
	RecordsOptional bool                       `json:"records_optional" doc:"Take a response that has no body, or nothing at records, for an empty page. Otherwise it is an error."`
	OnNotFound      string                     `json:"on_not_found" plain:"true" enum:"fail,empty" default:"fail" doc:"What the status 404 on the first page means. empty is for a child whose parent may have been deleted meanwhile."`
	Pagination      *pagingSettings            `json:"pagination" example:"{type: cursor, next: $.next, param: after}" doc:"How to get from one page to the next. By default there is one."`
	MaxPages        int64                      `json:"max_pages" min:"1" example:"100" doc:"The most pages of one read. With more to come, a full read ends with a warning, and an incremental one fails. By default no limit."`
	Columns         setting.Pairs[record.Type] `json:"columns" example:"{id: string, placed: timestamptz}" doc:"Types for some columns, by name. A declared type wins over inference."`
	MaxResponse     int64                      `json:"max_response_bytes" default:"67108864" min:"1" max:"1073741824" doc:"The largest response, once unpacked."`

	Read connector.ReadMode `json:"read" plain:"true" enum:"full,incremental" default:"full" doc:"full reads every record on each run, and incremental those that are new by cursor."`
	cursorSettings
}

// Source reads the records of a JSON API.
func Source() connector.Definition[connector.Source] {
	info := connector.Info{Name: "rest", Tier: connector.Tested, Description: "Reads a JSON API, REST or GraphQL, page by page, in full or by a cursor."}
	return connector.Define(info, func(s sourceSettings, env *connector.Env) (connector.Source, error) {
		e, findings := newEndpoint(&s.endpointSettings, env, sourceSide)
		built := &source{endpoint: e, stream: e.streamName(), method: s.Method, columns: s.Columns, maxResponse: s.MaxResponse, maxPages: s.MaxPages, recordsOptional: s.RecordsOptional, missingIsEmpty: s.OnNotFound == "empty",
			records: parsePointer(s.Records, &findings, "records"), paging: s.Pagination.check(&findings), cursor: s.checkCursor(s.Read, &findings)}
		built.body = s.checkBody(&findings)
		built.paging.checkRecords(built.records, &findings)
		built.checkPlace(built.paging.In, built.paging.Param, &findings, "pagination", "in")
		built.checkPlace(built.paging.In, built.paging.SizeParam, &findings, "pagination", "size_param")
		built.checkPlace(s.CursorIn, s.CursorParam, &findings, "cursor_in")
		if s.Path.PerStream() {
			findings = append(findings, fault.New(fault.FieldInvalid, "${stream} has no value in a source, unless the pipeline lists streams").At("path"))
		}
		if built.needsPath() {
			findings = append(findings, fault.New(fault.FieldRequired, "path is required, since the connection offers only certain paths").At("path").Suggest("%s", fault.Choose("", env.Offered)))
		}
		return built, findings.Err()
	})
}

func (s *sourceSettings) checkBody(findings *fault.List) *setting.Value {
	switch {
	case s.Body == nil:
		return nil
	case s.Method == http.MethodGet:
		*findings = append(*findings, fault.New(fault.FieldInvalid, "a GET has no body").At("body").Suggest("Add method: POST."))
	case s.Body.Shape != setting.Map && s.Body.Shape != setting.List:
		*findings = append(*findings, fault.New(fault.FieldInvalid, "body must be a map or a list, not %s", s.Body.Shape).At("body").
			Suggest("Write the JSON without quotes around it. For GraphQL, write body: {query: \"...\"}."))
	}
	return s.Body.Resolved("")
}

type source struct {
	*endpoint
	stream, method                  string
	body                            *setting.Value
	records                         *pointer
	recordsOptional, missingIsEmpty bool
	paging                          *paging
	// cursor is nil for a full read.
	cursor                *cursor
	columns               setting.Pairs[record.Type]
	maxResponse, maxPages int64
}

// needsPath holds on a connection whose streams do not take in its url itself.
func (s *source) needsPath() bool {
	return s.path.Empty() && s.env.Offered != nil && !slices.ContainsFunc(s.env.Offered, func(pattern string) bool {
		matched, _ := path.Match(pattern, s.stream) // a malformed glob matches nothing
		return matched
	})
}

func (s *source) Streams() []string { return []string{s.stream} }

func (s *source) ReadMode() connector.ReadMode {
	if s.cursor == nil {
		return connector.Full
	}
	return connector.Incremental
}

func (s *source) PollEvery() time.Duration {
	if s.cursor == nil {
		return 0
	}
	return s.cursor.poll
}

// object goes by its path too, so a mask may name either.
func (s *source) object() *record.Object {
	object := &record.Object{Name: s.stream, Sparse: true}
	if address, err := s.address(s.stream); err == nil {
		if place, _ := s.placeOf(address); place != "" && place != s.stream {
			object.Aliases = []string{place}
		}
	}
	return object
}

func (s *source) objects() *files.Objects {
	return &files.Objects{Object: s.object(), Declared: s.columns}
}

func (s *source) Reparse(ctx context.Context, row connector.Unreadable) (*record.Batch, error) {
	return s.objects().Reader().Reparse(ctx, row)
}

func (s *source) Read(ctx context.Context, request connector.ReadRequest, out connector.Output) error {
	if slices.Contains(request.Skip, s.stream) {
		return nil
	}
	r := &reading{source: s, ReadRequest: request, out: out, objects: s.objects()}
	if s.cursor != nil {
		return r.goOn(ctx)
	}
	return r.pass(ctx, nil)
}
