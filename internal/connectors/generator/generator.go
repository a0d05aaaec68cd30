// Package generator makes up rows, for trying a pipeline and for load tests.
package generator

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

const stream = "generator"

type settings struct {
	Rows    int64                      `json:"rows" default:"10" min:"0" example:"1000" scaffold:"true" formerly:"recordCount" doc:"How many rows to make."`
	Rate    float64                    `json:"rate" min:"0" example:"100" doc:"Rows per second. By default as fast as the sink takes them."`
	Columns setting.Pairs[record.Type] `json:"columns" example:"{id: int, placed: date}" doc:"Names and types. A first column of type int counts from 1 and is the key. By default id, name, amount, active and created_at."`
	Seed    int64                      `json:"seed" default:"1" doc:"The same seed gives the same rows."`
	Name    string                     `json:"name" default:"generator" maxbytes:"255" doc:"The stream's name."`
	Read    connector.ReadMode         `json:"read" default:"full" enum:"full,incremental" doc:"full makes the same rows on every run; incremental makes as many new ones, and commits as it goes."`
	Endless bool                       `json:"endless" doc:"incremental: a run that follows goes on past rows."`
}

// Source makes up rows.
func Source() connector.Definition[connector.Source] {
	info := connector.Info{Name: stream, Tier: connector.Tested, Description: "Makes up rows of any types, at a chosen rate."}
	return connector.Define(info, func(s settings, _ *connector.Env) (connector.Source, error) {
		if len(s.Columns) == 0 {
			s.Columns = setting.Pairs[record.Type]{{Key: "id", Value: record.Int}, {Key: "name", Value: record.String},
				{Key: "amount", Value: record.Decimal}, {Key: "active", Value: record.Bool}, {Key: "created_at", Value: record.TimestampTZ}}
		}
		var fields []record.Field
		for _, column := range s.Columns {
			field := record.Field{Name: column.Key, Type: column.Value}
			if field.Type == record.Decimal {
				field.Precision, field.Scale = 6, 2
			}
			fields = append(fields, field)
		}
		var key []string
		if fields[0].Type == record.Int {
			key = []string{fields[0].Name}
		}
		schema, err := record.NewSchema(fields, key...)
		if err != nil {
			return nil, fault.From(err, fault.FieldInvalid).At("columns")
		}
		if s.Endless && !s.Read.Resumes() {
			return nil, fault.New(fault.FieldInvalid, "an endless read must commit as it goes").At("endless").Suggest("Set read to incremental.")
		}
		s.Name = cmp.Or(s.Name, stream)
		return &source{settings: s, schema: schema}, nil
	})
}

type source struct {
	settings
	schema *record.Schema
	// goal is the count at which a run ends, kept so that a run that tries again makes no more rows for that.
	goal atomic.Pointer[int64]
}

func (s *source) Streams() []string { return []string{s.Name} }

func (s *source) ReadMode() connector.ReadMode { return s.settings.Read }

// Discover describes the one stream.
func (s *source) Discover(_ context.Context, request connector.DiscoverRequest, visit func(connector.Stream) bool) error {
	if object := (record.Object{Name: s.Name}); request.Wants(object) {
		visit(connector.Stream{Object: object, Kind: stream, Fields: s.schema.Fields, Key: s.schema.Key, Rows: s.Rows, Reads: []string{"full", "incremental"}})
	}
	return nil
}

// positionPrefix stands before the count of the rows made so far.
const positionPrefix = "generator/1:"

// span returns the counts at which a read starts and ends.
func (s *source) span(request connector.ReadRequest) (first, last int64, err error) {
	if position := string(request.From[s.Name]); position != "" {
		count, ours := strings.CutPrefix(position, positionPrefix)
		if first, err = strconv.ParseInt(count, 10, 64); !ours || err != nil || first < 0 {
			return 0, 0, fault.New(fault.SourceReplaced, "the position of %s is that of another kind of source", s.Name)
		}
	}
	switch last = first + min(s.Rows, math.MaxInt64-first); {
	case request.Sync == nil:
		return first, last, nil
	case request.Sync.Follow && s.Endless:
		return first, math.MaxInt64, nil
	}
	s.goal.CompareAndSwap(nil, &last)
	return first, max(first, *s.goal.Load()), nil
}

func (s *source) Read(ctx context.Context, request connector.ReadRequest, out connector.Output) error {
	first, last, err := s.span(request)
	if err != nil || slices.Contains(request.Skip, s.Name) {
		return err
	}
	const bytesPerCell, batchesPerSecond = 24, 20
	size := max(record.BatchBytes/bytesPerCell/int64(len(s.schema.Fields)), 1)
	if s.Rate > 0 {
		size = int64(min(max(s.Rate/batchesPerSecond, 1), float64(size)))
	}
	random, began := rand.New(rand.NewPCG(uint64(s.Seed), uint64(first))), time.Now()
	for made := first; ; {
		if err := wait(ctx, s.due(began, made-first), request.Sync); err != nil {
			return err
		}
		batch := s.batch(random, made, int(min(size, last-made)))
		if err := out.Emit(batch); err != nil {
			return err
		}
		if made += int64(batch.Rows); request.Sync != nil {
			position := connector.Position(positionPrefix + strconv.FormatInt(made, 10))
			if err := request.Sync.Checkpoint(connector.Positions{s.Name: position}, made == last || s.Rate > 0); err != nil {
				return err
			}
		}
		if made == last && request.Sync != nil && request.Sync.Follow {
			return wait(ctx, began.Add(never), request.Sync)
		} else if made == last {
			return nil
		}
		out.Progress(float64(made-first) / float64(last-first))
	}
}

const never = 1 << 62

// due is when the row after so many is.
func (s *source) due(began time.Time, made int64) time.Time {
	if s.Rate == 0 {
		return began
	}
	return began.Add(time.Duration(min(float64(made)/s.Rate*float64(time.Second), never)))
}

// wait shows a run that keeps positions, once a second, that the source is alive.
func wait(ctx context.Context, until time.Time, sync *connector.Sync) error {
	for ctx.Err() == nil && time.Until(until) > 0 {
		select {
		case <-time.After(min(time.Until(until), time.Second)):
		case <-ctx.Done():
		}
		if sync != nil && ctx.Err() == nil {
			if err := sync.Checkpoint(connector.Positions{}, true); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// batch draws row by row, so that the values do not depend on the batch's size.
func (s *source) batch(random *rand.Rand, made int64, rows int) *record.Batch {
	batch := record.NewBatch(s.Name, s.schema, rows)
	batch.Rows, batch.Origin.First, batch.Origin.Object = rows, made+1, &record.Object{Name: s.Name}
	for row := range int64(rows) {
		for i := range batch.Columns {
			if i == 0 && s.schema.Key != nil {
				batch.Columns[0].AppendInt(made + row + 1)
			} else {
				appendRandom(&batch.Columns[i], random)
			}
		}
	}
	return batch
}

var words = [...]string{"amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heron", "inlet", "juniper", "kelp", "larch"}

func appendRandom(c *record.Column, random *rand.Rand) {
	const firstDay, days, secondsPerDay = 20089, 3652, 86400 // ten years from 2025-01-01
	switch c.Type {
	case record.Bool:
		c.AppendInt(random.Int64N(2))
	case record.Int:
		c.AppendInt(random.Int64N(1_000_000))
	case record.Float:
		c.AppendFloat(random.Float64() * 1000)
	case record.Decimal:
		cents := random.Int64N(1_000_000)
		c.AppendBuilt(append(strconv.AppendInt(c.Data, cents/100, 10), '.', byte('0'+cents/10%10), byte('0'+cents%10)))
	case record.String:
		c.AppendString(words[random.IntN(len(words))])
	case record.Bytes:
		c.AppendBuilt(binary.BigEndian.AppendUint64(c.Data, random.Uint64()))
	case record.Date:
		c.AppendInt(firstDay + random.Int64N(days))
	case record.Time:
		c.AppendInt(random.Int64N(secondsPerDay) * 1e6)
	case record.Timestamp, record.TimestampTZ:
		c.AppendInt((firstDay*secondsPerDay + random.Int64N(days*secondsPerDay)) * 1e6)
	case record.UUID:
		raw := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(make([]byte, 0, 16), random.Uint64()), random.Uint64())
		raw[6], raw[8] = raw[6]&0x0f|0x40, raw[8]&0x3f|0x80 // version 4
		c.AppendBuilt(record.AppendUUID(c.Data, raw))
	case record.JSON:
		c.AppendBuilt(fmt.Appendf(c.Data, `{"tag":"%s","score":%d}`, words[random.IntN(len(words))], random.IntN(100)))
	}
}
