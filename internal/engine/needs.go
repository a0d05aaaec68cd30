package engine

import (
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/transform"
	"github.com/penstock-io/penstock/record"
)

// needs is a Sync's Needs.
func (c *chain) needs(stream string, object *record.Object, schema *record.Schema) (connector.Needs, error) {
	veiled, _ := c.plan.feed(stream).Veil.Describe(connector.Stream{Object: *object, Fields: schema.Fields, Key: schema.Key})
	masked, err := record.NewSchema(veiled.Fields, veiled.Key...)
	if err != nil {
		return connector.Needs{}, err
	}
	masked.Open = schema.Open
	route, err := c.route(stream, masked, masked.Key, 0)
	if err != nil {
		return connector.Needs{}, err
	}
	needs := connector.Needs{Key: among(schema, route.keys[0])}
	if refusal := c.plan.refuseBlurred(stream, object, needs.Key); refusal != nil {
		return connector.Needs{}, refusal
	}
	for i := range route.bindings {
		needs.Whole = append(needs.Whole, route.feeding(route.whole(i), i, 0)...)
	}
	needs.Whole = among(schema, needs.Whole)
	if sink := c.plan.resumer(); sink != nil {
		needs.Target = sink.Target(c.plan.SinkObject(stream, object))
	}
	return needs, nil
}

// among returns those of the names that the schema has, once each and in its order.
func among(schema *record.Schema, names []string) []string {
	return slices.DeleteFunc(schema.Names(), func(name string) bool { return !slices.Contains(names, name) })
}

// route is the way of a stream's changes from some step to the sink. Stage 0 is that step.
type route struct {
	upsert   bool
	bindings []*connector.Binding
	// These have an entry for what enters each stage, the sink included. An identity is the source's
	// key and what is made from it alone, and keys holds the columns that every removal must keep.
	schemas          []*record.Schema
	identities, keys [][]string
}

func (c *chain) route(stream string, schema *record.Schema, identity []string, first int) (*route, error) {
	steps := c.stepsOf(stream)[first:]
	// A step that recasts the changes takes them as an appending sink would.
	end := slices.IndexFunc(steps, func(step *runner) bool { return step.handling() == transform.RecastsChanges })
	if end >= 0 {
		steps = steps[:end]
	}
	r := &route{upsert: c.plan.Write() == connector.Upsert && end < 0, schemas: []*record.Schema{schema}, identities: [][]string{identity}}
	var keyLostAt *runner
	for _, step := range steps {
		binding, err := step.BindFor(c.plan.plain(stream), schema, nil)
		if err == nil && binding.Multiplies && r.upsert {
			advice := "Keep the array in one column"
			if step.Lookup != nil {
				advice = "Set on_duplicate to first"
			}
			err = fault.New(fault.FieldInvalid, "it makes several rows of one, so a delete or an update could not find them all in the sink").
				Suggest("%s, or set write: append on the sink to get a log of the changes.", advice)
		}
		if err != nil {
			return nil, step.blame(stream, err)
		}
		if len(schema.Key) > 0 && len(binding.Schema.Key) == 0 {
			keyLostAt = step
		}
		schema, identity = binding.Schema, carried(binding, identity)
		r.bindings, r.schemas, r.identities = append(r.bindings, binding), append(r.schemas, schema), append(r.identities, identity)
	}
	key, own := identity, false
	if r.upsert {
		var err *fault.Error
		if key, err = sinkKey(slices.Clone(c.plan.Key(stream)), schema, keyLostAt); err != nil {
			return nil, ofStream(c.plan.SinkSite.Place(err), stream)
		}
		own = !slices.Equal(key, schema.Key)
	} else if err := c.plan.refuseLogNames(stream, schema); err != nil && end < 0 {
		return nil, err
	}
	r.traceKey(key, own)
	return r, nil
}

func carried(binding *connector.Binding, identity []string) []string {
	return slices.DeleteFunc(binding.Schema.Names(), func(name string) bool {
		inputs := binding.Inputs(name)
		if slices.Contains(identity, name) && slices.Contains(inputs, name) {
			return false
		}
		return len(inputs) == 0 || slices.ContainsFunc(inputs, func(input string) bool { return !slices.Contains(identity, input) })
	})
}

// sinkKey names the columns by which an upserting sink matches rows of this schema.
func sinkKey(key []string, schema *record.Schema, lostAt *runner) ([]string, *fault.Error) {
	for i, name := range key {
		// A database may not mind a name's case.
		switch like := slices.IndexFunc(schema.Fields, func(field record.Field) bool { return strings.EqualFold(field.Name, name) }); {
		case schema.Index(name) >= 0:
		case like >= 0:
			key[i] = schema.Fields[like].Name
		case !schema.Open:
			return nil, fault.New(fault.SinkKey, "the rows lack the key column %s", fault.Quote(name)).At("key").Suggest("%s", fault.Choose(name, schema.Names()))
		}
	}
	if len(key) == 0 {
		key = schema.Key
	}
	if len(key) > 0 {
		return key, nil
	}
	reason := "the stream has none, or a mask of its connection hides it"
	if lostAt != nil {
		reason = lostAt.name() + " drops or rewrites the source's"
	}
	return nil, fault.New(fault.SinkKey, "changes can only be upserted by a key, and %s", reason).At("key").
		Suggest("Set key on the sink to the columns that identify a row, or write: append to get a log of the changes. %s", fault.Choose("", schema.Names()))
}

// traceKey works back from the sink. own says that the sink's settings chose the key.
func (r *route) traceKey(key []string, own bool) {
	last := len(r.bindings)
	r.keys = make([][]string, last+1)
	r.keys[last] = key
	for i := last - 1; i >= 0; i-- {
		binding := r.bindings[i]
		r.keys[i] = r.feeding(r.keys[i+1], i+1, i)
		switch {
		case !r.upsert:
			r.keys[i] = append(r.keys[i], r.identities[i]...)
		case own && binding.Schema.Open:
			// Until there are values, nobody knows whether the key has a member of a column that is opened here.
			r.keys[i] = append(r.keys[i], slices.DeleteFunc(slices.Clone(binding.Reads), binding.Kept)...)
		}
	}
}

// feeding returns the columns of an earlier stage from which these of a later one are made.
func (r *route) feeding(names []string, later, earlier int) []string {
	for i := later - 1; i >= earlier; i-- {
		var inputs []string
		for _, name := range names {
			if inputs = append(inputs, r.bindings[i].Inputs(name)...); r.schemas[i+1].Index(name) < 0 {
				inputs = append(inputs, name) // it may turn up in an open schema
			}
		}
		slices.Sort(inputs)
		names = slices.Compact(inputs)
	}
	return names
}

// replaces reports whether the stage must turn updates into deletes and inserts: where the
// values decide the columns, an update's batch may lack one in which the sink holds a value.
func (r *route) replaces(stage int) bool {
	return r.upsert && stage == len(r.bindings)-1 && r.schemas[stage+1].Open
}

// whole names the columns that no update may leave absent as it enters a stage.
func (r *route) whole(stage int) []string {
	binding, last := r.bindings[stage], len(r.bindings)
	if binding.Multiplies || (binding.Drops && r.upsert) || r.replaces(stage) {
		// The update may make a row that the sink does not have.
		return slices.Concat(binding.Reads, r.feeding(r.schemas[last].Names(), last, stage))
	}
	return binding.Reads
}

// leg is a route's first stage.
type leg struct {
	schema *record.Schema
	course transform.Course
	// identity is that of its input, and next that of its output.
	identity, next []string
}

type legOf struct {
	stream string
	step   int
}

// leg is found from the batch in hand, since no earlier step knows the columns of an open schema.
func (c *chain) leg(batch *record.Batch, identity []string, step int) (*leg, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	id := legOf{batch.Stream, step}
	if known := c.legs[id]; known != nil && known.schema.Equal(batch.Schema) && slices.Equal(known.identity, identity) {
		return known, nil
	}
	route, err := c.route(batch.Stream, batch.Schema, identity, step)
	if err != nil {
		return nil, err
	}
	c.legs[id] = &leg{schema: batch.Schema, identity: identity, next: route.identities[1], course: transform.Course{
		Needs: connector.Needs{Key: route.keys[0], Whole: route.whole(0)}, KeyOut: route.keys[1],
		Upsert: route.upsert, Last: len(route.bindings) == 1, Replace: route.replaces(0)}}
	return c.legs[id], nil
}
