package spec

import (
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect"
	"github.com/penstock-io/penstock/internal/dialect/conduit"
	"github.com/penstock-io/penstock/internal/dialect/faucet"
	"github.com/penstock-io/penstock/internal/trust"
)

func dialectOf(document *setting.Value) (dialect.Dialect, bool) {
	for _, d := range []dialect.Dialect{conduit.Dialect(), faucet.Dialect()} {
		if document.Shape == setting.Map && d.Recognises(document) {
			return d, true
		}
	}
	return dialect.Dialect{}, false
}

// unit is one of a file's pipelines. Its Native is nil if its findings have an error.
type unit struct {
	dialect.Pipeline
	// document is what holds it, as it is written. Dialect is "" for a native one.
	document *setting.Value
	dialect  string
	origins  origins
	findings fault.List
}

const mostPipelines = 100

// unitsOf returns at least one unit.
func unitsOf(text string, secrets *trust.Secrets) (units []unit) {
	documents, err := parseAllHiding(text, secrets)
	if err != nil {
		return []unit{{findings: fault.List{err}}}
	}
	for _, document := range documents {
		d, foreign := dialectOf(document)
		if !foreign {
			root, err := only(documents)
			if err != nil {
				return []unit{{findings: fault.List{err}}}
			}
			return []unit{{Pipeline: dialect.Pipeline{Native: root}, document: root}}
		}
		hideNamed(document, secrets)
		if units = append(units, translate(d, document)...); len(units) > mostPipelines {
			return []unit{{findings: fault.List{fault.New(fault.ConfigTooLarge, "the file has more than %d pipelines", mostPipelines).Suggest("Spread them over several files.")}}}
		}
	}
	for i, u := range units {
		if u.Name != "" && slices.ContainsFunc(units[:i], func(earlier unit) bool { return earlier.Name == u.Name }) {
			twice := fault.New(fault.FieldInvalid, "two pipelines are named %s", fault.Quote(u.Name)).Under(u.Path).Suggest("Give each its own name.")
			units[i].Native, units[i].findings = nil, slices.Concat(u.findings, fault.List{u.document.Locate(twice)})
		}
	}
	return units
}

func within(pointer, outer string) bool { return strings.HasPrefix(pointer+"/", outer+"/") }

// translate gives each pipeline its own findings, and those about the document around it.
func translate(d dialect.Dialect, document *setting.Value) (units []unit) {
	pipelines, findings := d.Translate(document)
	if len(pipelines) == 0 {
		pipelines = []dialect.Pipeline{{}}
		if findings.Err() == nil {
			findings = append(findings, fault.New(fault.FieldRequired, "the file has no pipeline").Suggest("Add one."))
		}
	}
	pointers := dialect.Pointers(document)
	own := map[string]fault.List{}
	for _, pipeline := range pipelines {
		own[pipeline.Path] = nil
	}
	for _, finding := range findings {
		owner := document.Locate(finding).ConfigPath
		for _, known := own[owner]; !known && owner != ""; _, known = own[owner] {
			owner = parentOf(owner)
		}
		own[owner] = append(own[owner], finding)
	}
	for _, pipeline := range pipelines {
		u := unit{pipeline, document, d.Name, origins{}, own[pipeline.Path]}
		if pipeline.Path != "" {
			u.findings = slices.Concat(own[""], u.findings)
		}
		if u.findings.Err() != nil {
			u.Native = nil
		} else {
			dialect.Walk(u.Native, func(v *setting.Value, pointer string) {
				if origin, known := pointers[v.Position]; known {
					u.origins[pointer] = origin
				}
			})
		}
		units = append(units, u)
	}
	return units
}

func parentOf(pointer string) string { return pointer[:max(strings.LastIndexByte(pointer, '/'), 0)] }

// origins holds, by its native pointer, the one that a translated value has in the user's own text.
type origins map[string]string

// of leaves a pointer alone unless it leads into something that was translated.
func (o origins) of(pointer string) (origin string, translated bool) {
	for nearest := pointer; nearest != ""; nearest = parentOf(nearest) {
		if origin, translated = o[nearest]; translated {
			return origin, true
		}
	}
	return pointer, false
}

// trace makes a finding about the native form one about the user's text, which its fix would not suit.
func (o origins) trace(finding *fault.Error) *fault.Error {
	if origin, translated := o.of(finding.ConfigPath); translated {
		finding.ConfigPath, finding.Fix = origin, nil
	}
	return finding
}

// replace has a top-level key come from another file.
func (o origins) replace(key string, other origins) {
	top := fault.Pointer(key)
	for pointer := range o {
		if within(pointer, top) {
			delete(o, pointer)
		}
	}
	for pointer, origin := range other {
		if within(pointer, top) {
			o[pointer] = origin
		}
	}
}

// Native returns a file's pipelines as Penstock spells them. It has none of those that cannot be translated, for which Load says why.
func Native(text string) (pipelines []*setting.Value) {
	for _, u := range unitsOf(text, &trust.Secrets{}) {
		if u.Native != nil {
			pipelines = append(pipelines, u.Native)
		}
	}
	return pipelines
}
