package api

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/release"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
)

// ReleaseView is a template's release state, as of one of its versions. It is exported so that JSON can fill it in where it is embedded.
type ReleaseView struct {
	ID      string         `json:"id"`
	Kind    string         `json:"kind"`
	Version int            `json:"version"`
	Status  release.Status `json:"status"`
	// Stable and Previous are nil if there is none.
	Stable   *int           `json:"stable"`
	Previous *int           `json:"previous"`
	Newest   int            `json:"newest"`
	Channels map[string]int `json:"channels"`
	// Launches holds the latest, oldest first. A list of templates has neither it nor Deprecated.
	Launches   []release.Launch `json:"launches,omitzero"`
	Deprecated []int            `json:"deprecated,omitempty"`
}

func viewOfRelease(template *store.Template, version int) *ReleaseView {
	const latest = 30
	orNil := func(version int) *int {
		if version == 0 {
			return nil
		}
		return &version
	}
	view := &ReleaseView{ID: template.ID, Kind: template.Kind, Version: version, Status: template.StatusOf(version), Stable: orNil(template.Stable()), Previous: orNil(template.Previous()),
		Newest: template.Newest, Channels: map[string]int{}, Launches: append([]release.Launch{}, template.Launches[max(len(template.Launches)-latest, 0):]...)}
	maps.Copy(view.Channels, template.Channels)
	view.Deprecated, _ = op.Fit(slices.Sorted(slices.Values(template.Deprecated)), op.ResultBytes/32)
	return view
}

// Summary takes nil for a template that was refused.
func (v *ReleaseView) Summary() any {
	if v == nil {
		return struct{}{}
	}
	return struct {
		ID      string         `json:"id"`
		Version int            `json:"version"`
		Status  release.Status `json:"status"`
	}{v.ID, v.Version, v.Status}
}

func (v *ReleaseView) channelText() string {
	var channels []string
	for name, version := range map[string]*int{"stable": v.Stable, "previous": v.Previous, "newest": &v.Newest} {
		if version != nil {
			channels = append(channels, fmt.Sprint(name, "=", *version))
		}
	}
	slices.Sort(channels)
	slices.Reverse(channels)
	for _, name := range slices.Sorted(maps.Keys(v.Channels)) {
		channels = append(channels, fmt.Sprint(name, "=", v.Channels[name]))
	}
	return strings.Join(channels, " ")
}

// Show writes the state for a person.
func (v *ReleaseView) Show(screen *op.Screen) {
	screen.Line("%s (%s) version %d: %s", v.ID, v.Kind, v.Version, v.Status)
	screen.Line("Channels: %s", v.channelText())
}

// templateView is a version with what its text says.
type templateView struct {
	*ReleaseView
	Description string                   `json:"description,omitempty"`
	Params      setting.Pairs[paramView] `json:"params"`
	Truncated   bool                     `json:"truncated,omitempty"`
}

type paramView struct {
	Type        string          `json:"type"`
	Required    bool            `json:"required"`
	Secret      bool            `json:"secret,omitempty"`
	Default     json.RawMessage `json:"default,omitempty"`
	Values      []string        `json:"values,omitempty"`
	Description string          `json:"description,omitempty"`
}

// viewOfTemplate cuts each description to so many bytes.
func viewOfTemplate(e *edition, text *spec.Pipeline, longest int) templateView {
	view := templateView{ReleaseView: viewOfRelease(e.Template, e.Number), Description: fault.Cut(text.Description, longest)}
	for _, p := range text.Params {
		values, many := op.Fit(p.Values, longest*2)
		view.Truncated = view.Truncated || many
		view.Params = append(view.Params, setting.Pair[paramView]{Key: p.Name, Value: paramView{p.Type, p.Required, p.Hidden(), shownValue(p, longest), values, fault.Cut(p.Description, longest)}})
	}
	var many bool
	view.Params, many = op.Fit(view.Params, op.ResultBytes/3)
	view.Truncated = view.Truncated || many
	return view
}

// shownValue is nil for a param that has none.
func shownValue(p spec.Param, longest int) json.RawMessage {
	value, text := p.Shown(), ""
	if len(value) > longest && json.Unmarshal(value, &text) == nil {
		return op.Marshal(fault.Cut(text, longest))
	}
	return value
}

type templateList struct {
	Templates []templateView `json:"templates"`
	Truncated bool           `json:"truncated,omitempty"`
	Cursor    string         `json:"cursor,omitempty"`
}

func (s *Service) listTemplates() *op.Operation {
	return op.New(op.About{
		Name: "list_templates", Command: "templates list", Title: "List templates", NeedsRegistry: true,
		Scope: access.TemplateRead, ForTenants: true,
		Route:       "GET /v1/templates",
		Description: "Lists the registered templates, each with its kind, status and params. Prefer one to writing a config.",
		Example:     "penstock templates list",
	}, func(ctx context.Context, call *op.Call, in cursorArgument) (*templateList, error) {
		const longest = 300
		first, err := pageStart(in.Cursor, 0)
		if err != nil {
			return nil, err
		}
		sh, err := s.shelf(ctx, call, true)
		if err != nil {
			return nil, err
		}
		list := &templateList{Templates: []templateView{}}
		for i, room := int(first), new(pageRoom); i < len(sh.all); i++ {
			e, err := sh.edition(ctx, sh.all[i].ID, nil)
			if err != nil {
				return nil, err
			}
			text, _ := s.checkText(ctx, call, e.Config) // a connection that has gone since does not hide the params
			view := viewOfTemplate(e, text, longest)
			view.Launches, view.Deprecated = nil, nil
			if !room.takes(view) {
				list.Truncated, list.Cursor = true, strconv.Itoa(i)
				break
			}
			list.Templates = append(list.Templates, view)
		}
		return list, nil
	})
}

func (l *templateList) Summary() any {
	return struct {
		Templates int `json:"templates"`
	}{len(l.Templates)}
}

func (l *templateList) Show(screen *op.Screen) {
	if len(l.Templates) == 0 {
		screen.Line("No templates. Add one with: penstock templates register FILE")
		return
	}
	rows := [][]string{{"TEMPLATE", "KIND", "STATUS", "CHANNELS", "PARAMS"}}
	for _, t := range l.Templates {
		rows = append(rows, []string{t.ID, t.Kind, string(t.Status), t.channelText(), strings.Join(t.Params.Keys(), ", ")})
	}
	screen.Table(rows)
	showMore(screen, l.Cursor)
}

type getTemplateArguments struct {
	versionArguments
	cursorArgument
}

type templateDetail struct {
	templateView
	CreatedAt time.Time `json:"created_at"`
	// Config goes on at Cursor, if it is long.
	Config string `json:"config"`
	Cursor string `json:"cursor,omitempty"`
}

func (s *Service) getTemplate() *op.Operation {
	return op.New(op.About{
		Name: "get_template", Command: "templates get", Title: "Show a template", NeedsRegistry: true,
		Scope: access.TemplateRead, ForTenants: true,
		Route:       "GET /v1/templates/{id}",
		Description: "Gives a template's params, config, status, channels and launch log.",
		Positional:  []string{"id"}, Example: "penstock templates get shop --version newest",
	}, func(ctx context.Context, call *op.Call, in getTemplateArguments) (*templateDetail, error) {
		const longest = 1000
		first, err := pageStart(in.Cursor, 0)
		if err != nil {
			return nil, err
		}
		sh, err := s.shelf(ctx, call, true)
		if err != nil {
			return nil, err
		}
		e, err := sh.edition(ctx, in.ID, in.Version)
		if err != nil {
			return nil, err
		}
		text, _ := s.checkText(ctx, call, e.Config) // as in list_templates
		detail := &templateDetail{templateView: viewOfTemplate(e, text, longest), CreatedAt: e.CreatedAt}
		detail.Config, detail.Cursor = pageOf(text.Shown(e.Config), int(first), op.ResultBytes-len(op.Marshal(detail)))
		detail.Truncated = detail.Truncated || detail.Cursor != ""
		return detail, nil
	})
}

func (d *templateDetail) Show(screen *op.Screen) {
	d.ReleaseView.Show(screen)
	for _, launch := range d.Launches {
		screen.Line("%s  %s of version %d", clockText(launch.At), launch.Action, launch.Version)
	}
	screen.Line("")
	screen.Document(d.Config)
	showMore(screen, d.Cursor)
}
