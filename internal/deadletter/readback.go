package deadletter

import (
	"context"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

const keyWasUnknown = "its key was not known while later rows went by, and "

// refuseOverwrites is for letters that could not be followed by their key: any row that the sink has under it may be newer.
func (k *Keeper) refuseOverwrites(ctx context.Context, entrants []*entrant) {
	unsure := map[[2]string][]*entrant{}
	for _, e := range entrants {
		if e.refusal == nil && e.letter.Unsure && e.out.Rows > 0 && k.upserts() {
			spread, _ := k.lane.SpreadName(e.batch.Origin.Parent)
			target := [2]string{e.letter.Stream, spread}
			unsure[target] = append(unsure[target], e)
		}
	}
	for _, group := range unsure {
		if err := k.lookUp(ctx, group); err != nil {
			why := k.pipeline.Explain(k.lane.SinkError(err))
			for _, e := range group {
				e.refusal = heldBack("Mend that, and replay again.", keyWasUnknown+"the sink cannot be searched for it [%s]", why.Code)
			}
		}
	}
}

// lookUp reads one stream's target once.
func (k *Keeper) lookUp(ctx context.Context, group []*entrant) error {
	sink, able := k.lane.Sink.(connector.ReadBacker)
	if !able {
		return fault.New(fault.DataUnsupported, "the sink cannot be read back")
	}
	object := k.objectOf(group[0].letter.Stream, group[0].letter.Origin.Object)
	if name, spread := k.lane.SpreadName(group[0].batch.Origin.Parent); spread {
		object = record.Object{Name: name}
	}
	stored, err := sink.ReadBack(ctx, connector.OpenRequest{Keys: k.lane.OpenRequest(nil, nil).Keys}, object)
	if err != nil {
		return err
	}
	defer stored.Close()
	search := &search{wanted: map[string][]sought{}}
	for _, e := range group {
		out := *e.out
		out.Stream = object.Name
		expected, err := stored.Expect(ctx, &out)
		if err != nil {
			return err
		}
		search.key = expected.Schema.Key
		for row := range expected.Rows {
			if value := keyValue(nil, expected.Batch, placesOf(expected.Schema, search.key), row); len(value) > 0 {
				loose := string(looseKey(nil, value))
				search.wanted[loose] = append(search.wanted[loose], sought{e, string(value)})
			}
		}
	}
	return stored.Read(ctx, search)
}

// search is the connector.Output that refuses the entrants whose keys it is given.
type search struct {
	key []string
	// wanted is by looseKey.
	wanted map[string][]sought
}

type sought struct {
	*entrant
	value string
}

func (s *search) Emit(batch *record.Batch) error {
	var value, loose []byte
	places := placesOf(batch.Schema, s.key)
	for row := range batch.Rows {
		value = keyValue(value[:0], batch, places, row)
		loose = looseKey(loose[:0], value)
		for _, e := range s.wanted[string(loose)] {
			if e.value == string(value) {
				e.refusal = heldBack(rereadIt, keyWasUnknown+"the sink has a row of that key, which may be newer")
			} else if e.refusal == nil && !e.letter.Doubtful {
				e.letter.doubt()
				e.refusal = lookAlike()
			}
		}
	}
	return nil
}

func (*search) Progress(float64)  {}
func (*search) Warn(*fault.Error) {}

func (k *Keeper) objectOf(stream string, origin *record.Object) record.Object {
	if origin != nil && origin.Name != k.feed(stream).Plain(stream) && k.feed(stream).Name == "" {
		origin = nil
	}
	return k.lane.SinkObject(stream, origin)
}
