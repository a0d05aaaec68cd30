// Package plan tells what would change if one definition of a pipeline took another's place.
package plan

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/spec"
)

// Change is what happens to one resource.
type Change struct {
	// Resource is pipeline, connector, transform or stream.
	Resource string `json:"resource"`
	ID       string `json:"id"`
	Action   Action `json:"action"`
	Effect   Effect `json:"effect"`
	// Restart says that a run of the old revision is drained for it, and Destroys that something is lost for good.
	Restart  bool `json:"restart"`
	Destroys bool `json:"destroys,omitempty"`
	// Message says what it does to the data.
	Message string  `json:"message,omitempty"`
	Fields  []Field `json:"fields,omitempty"`
}

// Field is a setting before and after, without secrets. A side on which it is not set is nil.
type Field struct {
	Key string  `json:"key"`
	Old *string `json:"old,omitempty"`
	New *string `json:"new,omitempty"`
}

// Action is a kind of Change.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
)

// Effect is the furthest that a Change reaches.
type Effect string

// The effects.
const (
	InPlace Effect = "in_place"
	Restart Effect = "restart"
	// NewSnapshot reads from the start into a target that is left as it is, and PositionReset into one that is emptied first.
	NewSnapshot   Effect = "new_snapshot"
	PositionReset Effect = "position_reset"
	DropSlot      Effect = "drop_slot"
	Removal       Effect = "removal"
)

// Plan is the difference between two outlines.
type Plan struct {
	Changes []Change
	// Edits says that the definition differs, and not only what is asked of its streams.
	Edits bool
	// Retargets says that the rows go to other tables or files.
	Retargets bool
	// Resync names the streams that start again: those that were asked for, or all if their positions lose their meaning.
	Resync []string
}

// Restarts reports whether any change needs that.
func (p *Plan) Restarts() bool {
	return slices.ContainsFunc(p.Changes, func(c Change) bool { return c.Restart })
}

// Destroys reports whether any change does.
func (p *Plan) Destroys() bool {
	return slices.ContainsFunc(p.Changes, func(c Change) bool { return c.Destroys })
}

// New compares what there is with what is wanted. Either may be nil, for a pipeline that is created or removed.
func New(old, wanted *spec.Outline, resync []string) *Plan {
	d := &differ{Plan: Plan{Resync: resync}, old: old, wanted: wanted, creating: old == nil, removing: wanted == nil}
	if d.creating {
		d.old = &spec.Outline{}
	}
	if d.removing {
		d.wanted = &spec.Outline{}
	}
	d.pipeline()
	d.sourceWas, d.sinkWas = predecessors(d.old.Sources, d.wanted.Sources), predecessors(d.old.Sinks, d.wanted.Sinks)
	d.sources()
	d.transforms()
	d.sinks()
	d.namedStreams()
	d.Edits = len(d.Changes) > 0
	d.streams()
	return &d.Plan
}

type differ struct {
	Plan
	old, wanted        *spec.Outline
	creating, removing bool
	// These hold the ID that each source and sink had before.
	sourceWas, sinkWas map[string]string
}

// compare adds the change to a part, and returns it for more to be said of it. It returns nil if there is none.
func (d *differ) compare(resource string, old, wanted spec.Part) *Change {
	change := Change{Resource: resource, ID: wanted.ID, Action: Update, Effect: Restart, Restart: true}
	if old.ID == "" {
		change.Action = Create
	} else if wanted.ID == "" {
		change.Action, change.ID = Delete, old.ID
	}
	if change.Fields = between(old, wanted); change.Action == Update && old.ID != wanted.ID {
		change.Fields = append(change.Fields, Field{"id", &old.ID, &wanted.ID})
	}
	if change.Action == Update && change.Fields == nil {
		return nil
	}
	d.Changes = append(d.Changes, change)
	return &d.Changes[len(d.Changes)-1]
}

func between(old, wanted spec.Part) (fields []Field) {
	keys := wanted.Settings.Keys()
	for _, key := range append(keys, slices.DeleteFunc(old.Settings.Keys(), func(key string) bool { return slices.Contains(keys, key) })...) {
		before, was := old.Settings.Get(key)
		after, is := wanted.Settings.Get(key)
		if was != is || before.Exact != after.Exact {
			fields = append(fields, Field{key, shown(before, was), shown(after, is)})
		}
	}
	return fields
}

func shown(value spec.Setting, set bool) *string {
	const longest = 300
	if !set {
		return nil
	}
	return new(fault.Cut(value.Shown, longest))
}

func (c *Change) touches(keys ...string) bool {
	return slices.ContainsFunc(c.Fields, func(f Field) bool { return slices.Contains(keys, f.Key) })
}

func (d *differ) pipeline() {
	old, wanted := d.old.Own, d.wanted.Own
	if before, after := order(d.old, d.wanted), order(d.wanted, d.old); before != after {
		const key = "order of transforms"
		old.Settings = append(slices.Clip(old.Settings), setting.Pair[spec.Setting]{Key: key, Value: spec.Setting{Exact: before, Shown: before}})
		wanted.Settings = append(slices.Clip(wanted.Settings), setting.Pair[spec.Setting]{Key: key, Value: spec.Setting{Exact: after, Shown: after}})
	}
	switch c := d.compare("pipeline", old, wanted); {
	case c == nil || d.creating:
	case d.removing:
		c.Effect, c.Destroys, c.Message = Removal, true, "It is stopped, and its revisions and dead letters are deleted. The sink keeps its rows."
	default:
		// A param's value matters where it is used, and shows there.
		c.Restart = slices.ContainsFunc(c.Fields, func(f Field) bool {
			rescheduled := f.Key == "schedule" && f.Old != nil && f.New != nil
			return !rescheduled && !slices.Contains([]string{"description", "status", "params"}, f.Key) && !strings.HasPrefix(f.Key, "param.")
		})
		if !c.Restart {
			c.Effect = InPlace
		}
	}
}

// order lists the transforms that both outlines have, as the first has them.
func order(of, other *spec.Outline) string {
	var ids []string
	for _, part := range of.Transforms {
		if find(other.Transforms, part.ID).ID != "" {
			ids = append(ids, part.ID)
		}
	}
	return strings.Join(ids, ", ")
}

func find(parts []spec.Part, id string) spec.Part {
	if i := slices.IndexFunc(parts, func(part spec.Part) bool { return part.ID == id }); i >= 0 {
		return parts[i]
	}
	return spec.Part{}
}

// keepsPositions reports whether the wanted pipeline goes on from where the old one is.
func (d *differ) keepsPositions() bool { return d.old.Resumes() && d.wanted.Resumes() }

func (d *differ) transforms() {
	first := len(d.Changes)
	for _, part := range d.wanted.Transforms {
		d.compare("transform", find(d.old.Transforms, part.ID), part)
	}
	for _, part := range d.old.Transforms {
		if find(d.wanted.Transforms, part.ID).ID == "" {
			d.compare("transform", part, spec.Part{})
		}
	}
	for i := first; i < len(d.Changes) && d.keepsPositions() && !slices.Contains(d.Resync, connector.EveryStream); i++ {
		d.Changes[i].Message = "It holds for rows from now on. Those already copied stay as they are, unless they are resynced."
	}
}

// Hash covers the state that the plan starts from, what is wanted, and the other terms that the caller gives.
func (p *Plan) Hash(stamp string, wanted *spec.Outline, terms ...any) string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q %q", stamp, p.Resync, fmt.Sprintln(terms...))
	if wanted != nil {
		for _, part := range wanted.Parts() {
			fmt.Fprintf(sum, "\n%q", part.ID)
			for _, key := range slices.Sorted(slices.Values(part.Settings.Keys())) {
				value, _ := part.Settings.Get(key)
				fmt.Fprintf(sum, " %q %q", key, value.Exact)
			}
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}
