package rest

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// mostEmpty is how many pages in a row may be empty and still lead on.
const mostEmpty = 1000

// page is one response.
type page struct {
	*reply
	call *call
	// document is nil if the body was empty.
	document *node
	records  []*node
	// items is what the server counts, of which a filter in records may take only some.
	items []*node
}

type hash = [sha256.Size]byte

// pass goes through an API's pages once.
type pass struct {
	*source
	request
	hasty bool
	warn  func(*fault.Error)
	// routine says that earlier passes have worked, so one page is no sign of a mistake.
	routine bool

	done bool
	// pages and rows count what has come, and total is what the server says there is, or -1.
	pages, rows, total int64
	// fullest and latest are numbers of records on a page, and empty counts the last pages that had none.
	fullest, latest, empty int
	// tokens holds those that were sent, sent the last of them, and contents the first and the last page's records.
	tokens   map[hash]bool
	sent     hash
	contents [2]hash
}

func (s *source) begin(hasty bool, warn func(*fault.Error)) (*pass, error) {
	address, refusal := s.admit(s.stream)
	if refusal != nil {
		return nil, refusal
	}
	p := &pass{source: s, request: request{target: address, own: http.Header{}, content: s.body.Clone()}, hasty: hasty, total: -1, tokens: map[hash]bool{}}
	p.warn = func(warning *fault.Error) {
		warning.Severity = fault.SeverityWarning
		warn(warning)
	}
	if s.paging.SizeParam != "" {
		p.set(s.paging.In, s.paging.SizeParam, number(s.paging.Size))
	}
	if s.paging.counts() {
		p.set(s.paging.In, s.paging.Param, number(s.paging.first))
	} else if s.paging.Start != nil {
		p.set(s.paging.In, s.paging.Param, s.paging.Start)
	}
	return p, nil
}

// next fetches a page. None of its records is returned unless it is known not to be a repeat.
func (p *pass) next(ctx context.Context) (*page, error) {
	p.pages++
	c := &call{label: fmt.Sprintf("page %d of %s", p.pages, p.stream), method: p.method, address: p.target, headers: p.own, limit: p.maxResponse, hasty: p.hasty, warn: p.warn}
	if p.content != nil {
		c.body = p.content.JSON()
	}
	r, err := p.exchange(ctx, c)
	if err != nil {
		return nil, err
	}
	got := &page{reply: r, call: c}
	switch pastEnd := p.paging.counts() && p.pages > 1 && r.status == http.StatusNotFound; {
	case pastEnd && (p.latest < p.fullest || int64(p.latest) < p.paging.Size):
		p.end(got)
		return got, nil
	case p.pages == 1 && r.status == http.StatusNotFound && p.missingIsEmpty:
		p.done = true
		return got, nil
	case pastEnd:
		return nil, p.refused(c, r).At("pagination").Suggest("If that is how this API ends its pages, say how to know the last one, with more, last or total.")
	case r.status == http.StatusNotFound && p.pages == 1:
		return nil, p.refused(c, r).Suggest("Check url and path. If it may be missing, as under a parent that has been deleted, set on_not_found: empty.")
	case !r.ok():
		return nil, p.refused(c, r)
	case r.cut:
		return nil, fault.New(fault.DataTooLarge, "%s is larger than %d bytes", c.label, p.maxResponse).At("max_response_bytes").Suggest("Ask for smaller pages, or raise max_response_bytes.")
	}
	if got.document, err = parseReply(c.label, r); err != nil {
		return nil, err
	}
	if got.records, err = p.recordsOf(got); err != nil {
		return nil, err
	}
	if problem := reportedError(got); problem != nil {
		return nil, problem
	}
	if got.items = p.records.items(got.document, got.records); p.repeats(got) {
		if got.records = nil; p.paging.counts() && p.latest < p.fullest {
			p.end(got) // some APIs answer with their last page for any past it
			return got, nil
		}
		return nil, p.endless(got, "has the same records as an earlier one")
	}
	if err := p.turn(got); err != nil || p.done || p.pages != p.maxPages {
		return got, err
	}
	cut := fault.New(fault.SourcePaging, "%s leads on, and is the last that max_pages allows", c.label).At("max_pages").Suggest("Raise max_pages.")
	// Records may come in any order, so a position taken from some pages would pass over those on the others.
	if p.cursor != nil {
		return nil, cut
	}
	p.done = true
	p.warn(cut)
	return got, nil
}

func (p *pass) recordsOf(got *page) ([]*node, error) {
	if got.document == nil && (got.status == http.StatusNoContent || p.recordsOptional) {
		return nil, nil
	} else if got.document == nil {
		return nil, fault.New(fault.SourceRecords, "%s has no body, and its status is %s", got.call.label, statusText(got.status)).At("url").
			Suggest("If that is how this API says that there are no records, set records_optional: true.")
	}
	// GraphQL answers 200 with a part of the data, or none.
	graphQL := p.content.Get("query") != nil || (got.document.member("data") != nil && got.address.Query().Has("query"))
	if errors := got.document.member("errors"); graphQL && errors != nil && len(errors.children()) > 0 {
		return nil, fault.New(fault.SourceQuery, "%s: the server reports errors: %s", got.call.label, excerpt(errors.Raw)).At("body").Suggest("Mend the query or its variables. If the server is throttling it, set rate.")
	}
	if p.records == nil {
		if lists := outlineOf(got).lists; got.document.IsObject() && len(lists) > 0 && p.pages == 1 {
			p.warn(fault.New(fault.SourceRecords, "without records, each response is one row; %s", outlineOf(got)).At("records").
				Suggest("Set records: %s, or records: $ to keep it so.", lists[0]))
		}
		records, _ := (&pointer{}).records(got.document)
		return records, nil
	}
	records, placed := p.records.records(got.document)
	if placed || p.recordsOptional {
		return records, nil
	}
	holds := outlineOf(got)
	err := fault.New(fault.SourceRecords, "%s has nothing at %s; %s", got.call.label, p.records.written, holds).At("records")
	if len(holds.lists) == 0 {
		return nil, err.Suggest("If the API leaves the list out when it is empty, set records_optional: true. Otherwise this is its way to report an error, or records is wrong.")
	}
	return nil, err.Suggest("Set records to %s.", strings.Join(holds.lists[:min(len(holds.lists), 5)], " or "))
}

// reportedError keeps a failure that has the status 200 from passing for the last page.
func reportedError(got *page) *fault.Error {
	if got.document == nil || len(got.records) > 0 {
		return nil
	}
	for _, name := range []string{"error", "errors"} {
		if n := got.document.member(name); n != nil && n.truthy() && (n.Type != gjson.JSON || len(n.children()) > 0) {
			return fault.New(fault.SourceFailed, "%s has no records, and reports an error: %s", got.call.label, excerpt(n.Raw)).Suggest("Mend what the server reports, or run again.")
		}
	}
	return nil
}

func (p *pass) repeats(got *page) bool {
	if len(got.items) == 0 {
		return false
	}
	sum := sha256.New()
	for _, n := range got.items {
		sum.Write([]byte(n.Raw + "\n"))
	}
	content := hash(sum.Sum(nil))
	again := content == p.contents[0] || content == p.contents[1]
	if p.contents[1] = content; p.rows == 0 {
		p.contents[0] = content
	}
	return again
}

func (p *pass) endless(got *page, why string) *fault.Error {
	return fault.New(fault.SourcePaging, "%s %s, so the pages would never end; %s", got.call.label, why, outlineOf(got)).At("pagination").
		Suggest("Check the name in param and where it goes. If the last page still leads on, name the flag that marks it, with more or last.")
}

// turn prepares the request for the next page, or ends the pass.
func (p *pass) turn(got *page) error {
	p.latest, p.fullest, p.rows = len(got.items), max(p.fullest, len(got.items)), p.rows+int64(len(got.items))
	if p.empty++; p.latest > 0 {
		p.empty = 0
	}
	if total, err := strconv.ParseInt(p.paging.total.first(got.document).text(), 10, 64); err == nil {
		p.total = total
	}
	more, said := p.paging.flag(got.document)
	token, _ := p.paging.token(got)
	switch {
	case (said && !more) || p.paging.Type == "" || p.paging.Type == unpaged:
	case p.empty > mostEmpty || (said && p.latest == 0 && p.paging.Type == byOffset):
		return p.endless(got, "is empty but leads on")
	case p.paging.counts():
		if said || (p.latest > 0 && p.rows != p.total) {
			p.set(p.paging.In, p.paging.Param, number(p.paging.first+map[string]int64{byPage: p.pages, byOffset: p.rows}[p.paging.Type]))
			return nil
		}
	case token != nil:
		return p.goOn(got, token, said)
	case said:
		return fault.New(fault.SourcePaging, "%s says that more follow, but not where; %s", got.call.label, outlineOf(got)).At("pagination", "next").Suggest("Set next to the path of the token.")
	}
	p.end(got)
	return nil
}

func (p *pass) goOn(got *page, token *setting.Value, promised bool) error {
	sum := sha256.Sum256(token.JSON())
	// A feed gives the same token back when nothing has come since.
	if sum == p.sent && p.latest == 0 && !promised {
		p.end(got)
		return nil
	} else if p.tokens[sum] {
		return p.endless(got, "leads to one that has been read")
	}
	if p.tokens[sum], p.sent = true, sum; !p.paging.links() {
		p.set(p.paging.In, p.paging.Param, token)
		return nil
	}
	if token.Shape != setting.Text {
		return fault.New(fault.SourcePaging, "%s has %s at %s, and no address; %s", got.call.label, token.Shape, p.paging.Next, outlineOf(got)).At("pagination", "next").
			Suggest("Set next to the path of the address, or use type: cursor.")
	}
	next, err := p.follow(got.call, got.reply, token.Text)
	if err != nil {
		return err
	}
	// A config can point next at any value of a row, so on a connection a link gets no further than path would.
	if place, under := p.placeOf(next); p.paging.Type == byNextURL && p.env.Beyond != nil && originOf(next) == originOf(p.base) && next.Path != got.address.Path {
		if !under {
			return fault.New(fault.TrustPath, "%s leads out from under the connection's url", got.call.label).At("pagination", "next").Suggest("The operator can shorten the connection's url.")
		} else if refusal := p.env.Admit(record.Object{Name: place}); refusal != nil {
			return refusal
		}
	}
	p.target = next
	return nil
}

// end warns of each sign that there was more.
func (p *pass) end(got *page) {
	p.done = true
	doubt := func(format string, args ...any) {
		p.warn(fault.New(fault.SourcePaging, "%s may not have been read to its end: %s; %s", p.stream, fmt.Sprintf(format, args...), outlineOf(got)).At("pagination").
			Suggest("Set pagination by the API's manual. Some APIs page only once start is sent. Size or total tells a last page from a full one, and type: none says that there is only one."))
	}
	_, said := p.paging.flag(got.document)
	_, placed := p.paging.token(got)
	leads := outlineOf(got).leads
	switch single := p.pages == 1 && p.rows > 0 && !said && !p.paging.counts() && p.paging.Type != unpaged; {
	case p.total >= 0 && p.total != p.rows:
		doubt("the server counts %d records, but %d came", p.total, p.rows)
	case p.total >= 0:
	case p.pages == 1 && p.rows > 0 && p.paging.total != nil:
		doubt("there is no number at %s", p.paging.Total)
	case single && !placed && len(leads) > 0:
		doubt("paging did not use %s", strings.Join(leads, " or "))
	case single && p.paging.Size > 0 && p.rows >= p.paging.Size:
		doubt("its one page was full")
	case single && !placed && p.paging.next != nil && p.paging.Size == 0 && !p.routine:
		doubt("its one page has nothing at %s", p.paging.Next)
	}
}
