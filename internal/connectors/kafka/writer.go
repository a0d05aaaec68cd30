package kafka

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// writer spools messages, and sends them in one transaction at the commit. So a transaction lasts only as long as the sending,
// however slow the source is, and a run that dies leaves none open unless it was committing.
type writer struct {
	*sink
	cluster *cluster
	request connector.OpenRequest
	mode    connector.WriteMode
	id      string
	// report is set in a rehearsal.
	report func(connector.Effect)

	ledger  *ledger
	held    connector.Positions
	targets map[string]*target
	streams map[string]*stream
	// limits has each target's, for the client's goroutines.
	limits sync.Map
	spool  spool
	// abortable says that a transaction is open, and has not been asked to commit.
	abortable bool
}

// stream is what is known of one that has had a batch.
type stream struct {
	*target
	layout *layout
	// keyForm is that of its messages so far, as of the layout keyed.
	keyForm string
	keyed   *layout
}

func (w *writer) batchBytes(topic string) int32 {
	if limit, known := w.limits.Load(topic); known {
		return int32(max(limit.(int), 512))
	}
	return usualLimit
}

func (w *writer) rehearses() bool { return w.report != nil }

// start ends whatever held the transactional id, and only then reads the positions.
func (w *writer) start(ctx context.Context) error {
	w.ledger = &ledger{entries: map[entryKey]entry{}}
	if !w.request.Read.Resumes() {
		return w.fence(ctx)
	}
	positions, err := w.prepareLedger(ctx, w.cluster, w.rehearses())
	if err != nil {
		return err
	}
	w.limits.Store(positions.name, positions.limit)
	since, again := w.opened.Load(w.id)
	if again && !w.rehearses() {
		if w.ledger, err = w.cluster.readLedger(ctx, positions.topic, w.request.Pipeline); err != nil {
			return err
		} else if w.ledger.takenOver(w.id, w.owner, since.(int64)) {
			return fenced()
		}
	}
	if err := w.fence(ctx); err != nil {
		return err
	}
	if err := w.settleLedger(ctx, positions.topic); err != nil {
		return err
	}
	if !w.rehearses() {
		w.opened.Store(w.id, w.ledger.last)
	}
	w.held = connector.Positions{}
	for key, e := range w.ledger.entries {
		if key == w.keyOf(key.Stream) {
			w.held[key.Stream] = e.Position
		}
	}
	return nil
}

func (w *writer) fence(ctx context.Context) error {
	if _, err := w.cluster.topics(ctx, []string{}); err != nil || w.rehearses() {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, w.patience)
	defer cancel()
	_, _, err := w.cluster.ProducerID(limited)
	return w.failure(ctx, "start a transactional producer", err)
}

// settleLedger waits for the pipeline's other writers, one of which may be committing a stream that is now this one's.
func (w *writer) settleLedger(ctx context.Context, positions *topic) (err error) {
	for tries := 1; tries <= mostTries; tries++ {
		if w.ledger, err = w.cluster.readLedger(ctx, positions, w.request.Pipeline); err != nil || !w.ledger.unsettled || w.rehearses() {
			return err
		} else if err := sleep(ctx, pause(tries)); err != nil {
			return err
		}
	}
	return fault.New(fault.SinkConflict, "another writer of the pipeline has a transaction open, with positions in it").
		Suggest("Run again once that has ended. If it was killed, that takes its transaction_timeout.")
}

func fenced() *fault.Error {
	return fault.New(fault.SinkFenced, "a later run of the pipeline has taken over its transactional id")
}

func (w *writer) keyOf(stream string) entryKey {
	return entryKey{w.request.Pipeline, stream, w.settings.Topic.For(stream)}
}

func (w *writer) Held() connector.Positions { return w.held }

func (w *writer) Write(ctx context.Context, batch *record.Batch, reject connector.Reject) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s, err := w.streamOf(ctx, batch.Stream)
	if err != nil {
		return ofStream(err, batch.Stream)
	}
	e, err := w.newEncoding(ctx, s, batch)
	if err == nil && batch.Rows > 0 {
		err = w.checkKeyForm(s, e)
	}
	if err != nil {
		return ofStream(err, batch.Stream)
	}
	if w.request.Resyncs(batch.Stream) && !s.emptied {
		s.emptied, err = true, w.resync(ctx, batch.Stream, e)
	}
	for row := 0; row < batch.Rows && err == nil; {
		end := row + 1
		if e.op(row) == record.MoveFrom && end < batch.Rows {
			end++
		}
		if e.op(row) == record.Truncate && w.mode == connector.Upsert {
			err = w.truncate(batch.Stream, e)
		} else {
			err = w.put(e, row, end, reject)
		}
		row = end
	}
	return ofStream(err, batch.Stream)
}

// put spools the messages of some rows, or rejects them all.
func (w *writer) put(e *encoding, start, end int, reject connector.Reject) error {
	cause, err := e.encode(start, end)
	for row := start; row < end && cause != nil && err == nil; row++ {
		err = reject(row, new(*cause))
	}
	for i := 0; i < len(e.encoded) && cause == nil && err == nil && !w.rehearses(); i++ {
		err = w.spool.add(spooled{topic: e.name, body: e.encoded[i]})
	}
	return err
}

func (w *writer) streamOf(ctx context.Context, name string) (*stream, error) {
	if s := w.streams[name]; s != nil {
		return s, nil
	}
	topic, err := w.admit(name)
	if err != nil {
		return nil, err
	}
	if had := w.ledger.entries[w.keyOf(name)].TopicID; had != "" && !w.request.Resyncs(name) {
		if now, err := w.cluster.topic(ctx, topic); err != nil {
			return nil, err
		} else if !now.is(had) {
			return nil, fault.New(fault.SinkReplaced, "the topic %s, which got the rows of %s up to its position, has been deleted", topic, name).At("topic")
		}
	}
	t := w.targets[topic]
	if t == nil {
		var missing bool
		if t, missing, err = w.prepare(ctx, w.cluster, topic, w.blueprint(), w.rehearses()); err != nil {
			return nil, err
		} else if missing && w.rehearses() {
			w.report(connector.Effect{Action: connector.CreateTable, Stream: name, Target: topic, Message: "creates the topic " + topic})
		}
		w.targets[topic] = t
		w.limits.Store(topic, t.limit)
	}
	s := &stream{target: t}
	if had := w.ledger.entries[w.keyOf(name)]; had.TopicID != "" && !t.missing() && t.is(had.TopicID) {
		s.keyForm = had.KeyForm
	}
	w.streams[name] = s
	return s, nil
}

// checkKeyForm refuses keys that are spelt otherwise than before, where a message stands in place of its key's earlier ones.
func (w *writer) checkKeyForm(s *stream, e *encoding) error {
	if s.keyed == e.layout || (w.mode == connector.Append && !w.settings.Format.debezium()) || len(e.key) == 0 ||
		slices.ContainsFunc(e.key, func(i int) bool { return i < 0 || e.schema.Fields[i].Untyped }) {
		return nil
	}
	form := e.keyForm()
	if s.keyForm != "" && s.keyForm != form {
		return fault.New(fault.SinkKey, "the keys for %s would have other bytes than its earlier ones, so updates and deletes would miss their rows", s.name).At("key").
			Suggest("The key's columns, their types or their format have changed. Undo that, or delete the topic or write to another, and resync. Declare the key's type on a file source.")
	}
	s.keyForm, s.keyed = form, e.layout
	return nil
}

// resync removes a table's keys. Messages that were only appended cannot be taken back.
func (w *writer) resync(ctx context.Context, name string, e *encoding) error {
	switch had, positioned := w.ledger.entries[w.keyOf(name)]; {
	case e.missing() || w.mode == connector.Delete:
		return nil
	case w.mode == connector.Upsert:
		return w.clear(name, e)
	case !positioned || had.TopicID == "" || !e.is(had.TopicID):
		return nil
	}
	extents, err := w.cluster.extents(ctx, e.topic)
	if err == nil && span(extents) > 0 {
		return fault.New(fault.SinkNotEmpty, "%s cannot be resynced: the topic %s has its earlier rows, and appended messages cannot be taken back", name, e.name).At("topic").
			Suggest("Delete the topic or write to another, and resync then. With write: upsert, a resync removes the old keys by tombstones.")
	}
	return err
}

func (w *writer) truncate(name string, e *encoding) error {
	shared := !w.settings.Topic.PerStream() && (len(w.streams) > 1 || len(w.request.Streams) > 1)
	for key := range w.ledger.entries {
		shared = shared || (key.Topic == e.name && key.Stream != name && !w.request.Resyncs(name))
	}
	if shared {
		return fault.New(fault.SinkFailed, "%s was truncated, but the topic %s also holds the rows of other streams", name, e.name).
			Suggest("Run with resync for all the streams that share the topic.")
	}
	return w.clear(name, e)
}

// clear marks the place at which the commit removes every key.
func (w *writer) clear(name string, e *encoding) error {
	if w.rehearses() {
		w.report(connector.Effect{Action: connector.RemoveRows, Stream: name, Target: e.name, Message: "sends a tombstone for every key of the topic " + e.name})
		return nil
	}
	farewell, err := e.farewell()
	if err != nil {
		return err
	}
	return w.spool.add(spooled{topic: e.name, body: farewell, clears: true})
}

func (t *target) compacted() bool { return strings.Contains(t.policy, "compact") }
