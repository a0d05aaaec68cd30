// Package deadletter keeps the rows that a run could not deliver, follows later changes to them, and replays them.
package deadletter

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/governance"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/record"
)

// version is that of a letter's JSON, and of an outline's.
const version = 1

// atSource is the Stage of a row that could not be read.
const atSource = -1

// Letter is a row that was refused. Only its methods give what may be shown. Its JSON is stored.
type Letter struct {
	Version int       `json:"version"`
	At      time.Time `json:"at"`
	Stream  string    `json:"stream"`
	// Source and Sink are IDs, in a pipeline that lists them.
	Source string `json:"source,omitempty"`
	Sink   string `json:"sink,omitempty"`
	// Unprefixed says that Stream does not have Source before it, whatever it starts with.
	Unprefixed bool `json:"unprefixed,omitempty"`
	// Target is where the stream went, if the sink can say.
	Target string    `json:"target,omitempty"`
	View   spec.View `json:"view,omitzero"`
	// Destination and Params are as in a spec.Passage.
	Destination string `json:"destination,omitempty"`
	Params      string `json:"params,omitempty"`
	// Stages is the pipeline's transforms. The row has passed the first Stage of them.
	Stages []spec.Stage `json:"stages,omitempty"`
	Stage  int          `json:"stage"`
	// Cause is fit to be shown, and so is Held, which is why the last replay did not try the row.
	Cause *fault.Error `json:"cause"`
	Held  *fault.Error `json:"held,omitempty"`

	// Rows is one row or the two of a move. A row that could not be read has Text and Context instead.
	Rows    []row  `json:"rows,omitempty"`
	Text    []byte `json:"text,omitempty"`
	Context []byte `json:"context,omitempty"`
	Origin  origin `json:"origin,omitzero"`

	Keys []key `json:"keys,omitempty"`
	// Given names the source's columns that its row had a value for, or a NULL.
	Given []string `json:"given,omitempty"`
	// Unsure says that its Keys may miss a later version of the row, and Outdated that one came which it could not take in.
	Unsure   bool `json:"unsure,omitempty"`
	Outdated bool `json:"outdated,omitempty"`
	// Doubtful says that a row came whose key is only loosely the same.
	Doubtful bool `json:"doubtful,omitempty"`

	// Veiled says that a mask comes later, so that only the Visible columns may be shown.
	Veiled  bool     `json:"veiled,omitempty"`
	Visible []string `json:"visible,omitempty"`
	// Marks is the labels that its columns had at its Stage, under the labels that MarkedBy is the digest of.
	Marks    governance.Marks `json:"marks,omitempty"`
	MarkedBy string           `json:"marked_by,omitempty"`
	// Redacted holds what to show for each of its texts that has a secret, since a listing has no config to tell.
	Redacted map[string]string `json:"redacted,omitempty"`

	id                  int64
	unconfirmed, copied bool
	// stray says why no lane of the pipeline as it is now can replay it, if none can.
	stray *fault.Error
	// elsewhere says that it is for a target which this run does not write.
	elsewhere bool
	// order ranks letters by age. changed and gone say what the next commit does with it.
	order         int
	changed, gone bool
}

type origin struct {
	Object   *record.Object `json:"object,omitempty"`
	File     string         `json:"file,omitempty"`
	Lines    bool           `json:"lines,omitempty"`
	Position int64          `json:"position,omitempty"`
	Parent   []parentValue  `json:"parent,omitempty"`
}

// parentValue is a record.ParentValue with its type by name.
type parentValue struct {
	Field string `json:"field"`
	Text  string `json:"text"`
	Type  string `json:"type"`
}

func originOf(batch *record.Batch, row int) origin {
	o := origin{Object: batch.Origin.Object, File: batch.Origin.File, Lines: batch.Origin.Lines, Position: batch.Origin.Position(row)}
	for _, value := range batch.Origin.Parent {
		o.Parent = append(o.Parent, parentValue{value.Field, value.Text, value.Type.String()})
	}
	return o
}

func (o *origin) parent() (values []record.ParentValue) {
	for _, value := range o.Parent {
		kind, _ := record.TypeNamed(value.Type)
		values = append(values, record.ParentValue{Field: value.Field, Text: value.Text, Type: kind})
	}
	return values
}

const idPrefix = "dl_"

// ID names it to users.
func (l *Letter) ID() string { return idPrefix + strconv.FormatInt(l.id, 10) }

// Seq is the number in its ID.
func (l *Letter) Seq() int64 { return l.id }

// Unconfirmed says that the sink may or may not have made the commit that added it, or the one that replayed it.
func (l *Letter) Unconfirmed() bool { return l.unconfirmed }

func (l *Letter) last() row { return l.Rows[len(l.Rows)-1] }

func (l *Letter) batch() (*record.Batch, *fault.Error) {
	return batchOf(l.Stream, record.Origin{Object: l.Origin.Object, File: l.Origin.File, Lines: l.Origin.Lines, First: l.Origin.Position, Parent: l.Origin.parent()}, l.Rows)
}

// content is the same for two letters that hold the same row from the same file, wherever it stands there.
func (l *Letter) content() string {
	text, _ := json.Marshal([]any{l.Stream, l.Target, l.Destination, l.Origin.File, l.Origin.Parent, l.Rows, l.Text}) // nothing in them fails to marshal
	return string(text)
}

func decode(body []byte, into any) error {
	var head struct{ Version int }
	if err := json.Unmarshal(body, &head); err == nil && head.Version > version {
		return fault.New(fault.StoreNewer, "the dead letters have format %d, and this release reads up to %d", head.Version, version)
	}
	return json.Unmarshal(body, into)
}

// Each visits the letters after a Seq, oldest first, until visit returns false.
func Each(ctx context.Context, stored store.Letters, after int64, visit func(*Letter) bool) error {
	return stored.Each(ctx, after, func(s store.Letter) (bool, error) {
		l := &Letter{id: s.ID, unconfirmed: s.Unconfirmed, copied: s.Copied}
		if err := decode(s.Body, l); err != nil {
			return false, err
		}
		return visit(l), nil
	})
}
