package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

func (w *writer) Commit(ctx context.Context) error { return w.CommitAt(ctx, nil) }

// CommitAt leaves the writer of no further use if it fails.
func (w *writer) CommitAt(ctx context.Context, positions connector.Positions) error {
	entries := w.entriesFor(positions)
	if w.rehearses() || (w.spool.empty() && len(entries) == 0) {
		return ctx.Err()
	}
	t := &transaction{writer: w, ctx: ctx, began: time.Now()}
	err := w.cluster.BeginTransaction()
	if w.abortable = err == nil; err == nil {
		err = t.sendAll(entries)
	}
	if err != nil {
		return t.explain(err)
	}
	w.abortable = false
	limited, cancel := context.WithTimeout(ctx, w.patience)
	defer cancel()
	if err = w.cluster.EndTransaction(limited, kgo.TryCommit); err == nil {
		maps.Copy(w.ledger.entries, entries)
		return nil
	}
	// Opening again tells by the positions whether it took place. Without any, trying again could double the rows.
	if err = t.explain(err); len(entries) == 0 && fault.From(err, fault.Internal).Code.Transient() {
		return fault.New(fault.SinkUnsettled, "the reply to the commit was lost: %v", err)
	}
	return err
}

// entriesFor leaves out those that the ledger has already.
func (w *writer) entriesFor(positions connector.Positions) map[entryKey]entry {
	entries := map[entryKey]entry{}
	for name, position := range positions {
		key := w.keyOf(name)
		had := w.ledger.entries[key]
		e := entry{Version: entryVersion, Position: position, TopicID: had.TopicID, KeyForm: had.KeyForm, Writer: w.id, Owner: w.owner}
		if s := w.streams[name]; s != nil {
			e.TopicID, e.KeyForm = s.identity(), s.keyForm
		}
		if e.Position != had.Position || e.TopicID != had.TopicID || !w.spool.empty() {
			entries[key] = e
		}
	}
	return entries
}

// transaction is the sending of one commit.
type transaction struct {
	*writer
	ctx   context.Context
	began time.Time
	// unflushed is what has been handed to the client since it last had nothing left to send.
	unflushed int
	refusal   atomic.Pointer[error]
}

func (t *transaction) sendAll(entries map[entryKey]entry) error {
	err := t.spool.drain(func(item spooled) error {
		if item.clears {
			return t.sweep(t.targets[item.topic], item.body)
		}
		var stored kmsg.Record
		if err := stored.ReadFrom(item.body); err != nil {
			return spoolFailure(err)
		}
		m := &kgo.Record{Topic: item.topic, Key: stored.Key, Value: stored.Value}
		for _, h := range stored.Headers {
			m.Headers = append(m.Headers, kgo.RecordHeader{Key: h.Key, Value: h.Value})
		}
		return t.send(m, len(item.body))
	})
	// The positions come last, so that the ledger is held open only for a moment.
	if err == nil {
		err = t.flush()
	}
	for key, e := range entries {
		if err == nil {
			err = t.send(e.message(t.settings.PositionsTopic, key), len(e.Position))
		}
	}
	if err != nil {
		return err
	}
	return t.flush()
}

// send flushes before the client's own limit on messages could make it wait without a deadline.
func (t *transaction) send(m *kgo.Record, size int) error {
	const flushAt, perMessage = 8 << 20, 256
	t.cluster.Produce(t.ctx, m, t.delivered)
	if t.unflushed += size + perMessage; t.unflushed < flushAt {
		return nil
	}
	return t.flush()
}

func (t *transaction) delivered(_ *kgo.Record, err error) {
	if err != nil {
		t.refusal.CompareAndSwap(nil, new(err))
	}
}

func (t *transaction) flush() error {
	limited, cancel := context.WithTimeout(t.ctx, t.patience)
	defer cancel()
	t.unflushed = 0
	err := t.cluster.Flush(limited)
	if err != nil && t.ctx.Err() == nil {
		t.abortable = false // brokers that take no messages take no abort either
	}
	if refusal := t.refusal.Load(); refusal != nil {
		return *refusal
	}
	return err
}

// sweep removes each key that the topic has, this transaction's included. A tombstone goes to its key's partition, and so keeps
// its place among that key's messages, which one truncate for the whole topic could not.
func (t *transaction) sweep(target *target, farewell []byte) error {
	if err := t.flush(); err != nil {
		return err
	}
	live, astray, partitioner := map[string]bool{}, map[string]bool{}, kgo.StickyKeyPartitioner(nil).ForTopic(target.name)
	now, err := t.cluster.topic(t.ctx, target.name)
	if err != nil {
		return err
	}
	err = t.cluster.scan(t.ctx, now, func(m *kgo.Record, undecided bool) {
		switch {
		case m.Attrs.IsControl() || m.Key == nil:
		case partitioner.Partition(m, len(now.leaders)) != int(m.Partition):
			if at := fmt.Sprint(m.Partition, " ", string(m.Key)); m.Value != nil {
				astray[at] = true
			} else if !undecided {
				delete(astray, at)
			}
		case m.Value != nil:
			live[string(m.Key)] = true
		case !undecided:
			delete(live, string(m.Key))
		}
	})
	// A tombstone there would have no order with the key's next message, so a reader could take it last.
	if err == nil && len(astray) > 0 {
		return fault.New(fault.SinkFailed, "the topic %s cannot be emptied: %d of its keys are in other partitions than Penstock sends them to", target.name, len(astray)).At("topic").
			Suggest("It has got more partitions, or has another producer. Delete the topic or write to another, and resync.")
	}
	if err == nil && t.request.Removing != nil && len(live) > 0 {
		err = t.request.Removing(int64(len(live)))
	}
	for _, text := range slices.Sorted(maps.Keys(live)) {
		key := append([]byte{}, text...)
		if err == nil && len(farewell) > 0 {
			err = t.send(&kgo.Record{Topic: target.name, Key: key, Value: farewell}, len(key)+len(farewell))
		}
		if err == nil {
			err = t.send(&kgo.Record{Topic: target.name, Key: key}, len(key))
		}
	}
	return err
}

// explain goes by the clock where the brokers say the same of a transaction that has timed out as of one that was fenced.
func (t *transaction) explain(err error) error {
	is := func(answers ...error) bool {
		return slices.ContainsFunc(answers, func(answer error) bool { return errors.Is(err, answer) })
	}
	switch ended := is(kerr.ProducerFenced, kerr.InvalidProducerEpoch); {
	case t.ctx.Err() != nil:
		return t.ctx.Err()
	case (ended || is(kerr.InvalidTxnState, kerr.TransactionAbortable)) && time.Since(t.began) >= t.timeout:
		return fault.New(fault.SinkFailed, "sending the commit took longer than transaction_timeout, %s, so the brokers have aborted it", t.timeout).At("transaction_timeout").
			Suggest("Raise it, and past 15m the brokers' transaction.max.timeout.ms too. A snapshot or a full read is one commit.")
	case ended:
		return fenced()
	case is(kerr.InvalidTxnState, kerr.TransactionAbortable, kerr.OperationNotAttempted, kerr.InvalidProducerIDMapping, kerr.UnknownProducerID,
		kerr.OutOfOrderSequenceNumber, kerr.ConcurrentTransactions, kerr.UnknownServerError):
		answer, _ := errors.AsType[*kerr.Error](err)
		return fault.New(fault.SinkConflict, "the transaction failed: the broker answered %s", answer.Message)
	}
	return t.failure(t.ctx, "commit", err)
}

// Close aborts an open transaction if it can do so soon, since the topics' readers wait for it.
func (w *writer) Close() error {
	if w.abortable {
		w.abortable = false
		ctx, cancel := context.WithTimeout(context.Background(), min(w.patience, 3*time.Second))
		defer cancel()
		if w.cluster.AbortBufferedRecords(ctx) == nil {
			_ = w.cluster.EndTransaction(ctx, kgo.TryAbort) // else the next run or the timeout does it
		}
	}
	w.cluster.Close()
	w.registry.release()
	w.spool.discard()
	return nil
}
