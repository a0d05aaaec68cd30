package deadletter

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/record"
)

// Replay writes the letters that are due, oldest first. One that cannot be tried stays, with the reason.
func (k *Keeper) Replay(ctx context.Context, write engine.Entry) error {
	defer clear(k.newDoubts)
	if len(k.letters) == 0 {
		return nil
	}
	due, err := k.stored.Due(ctx)
	if err == nil && slices.ContainsFunc(k.letters, func(l *Letter) bool { return discarded(l, due) }) {
		err = k.load(ctx)
	}
	if err != nil {
		return err
	}
	if k.asked != nil {
		clear(due)
		for _, id := range k.asked.IDs {
			due[id] = true
		}
	}
	var entrants []*entrant
	for _, l := range k.letters {
		if due[l.id] {
			e := &entrant{letter: l}
			e.refusal = k.vet(ctx, e)
			entrants, k.answered = append(entrants, e), append(k.answered, l.id)
		}
	}
	k.refuseOverwrites(ctx, entrants)
	wrote := false
	for _, e := range entrants {
		l := e.letter
		if earlier := k.earlierThan(l); earlier != nil {
			e.refusal = heldBack("Replay or discard that one first.", "it follows %s, an earlier change to the same row", earlier.ID())
		}
		if e.refusal != nil {
			k.hold(l, e.refusal)
			continue
		}
		k.replaying, wrote = l, true
		err := write(e.batch, e.stage, k.marksOf(l, e.batch))
		if k.replaying = nil; err != nil {
			return k.abandon(ctx, err)
		}
	}
	if wrote || len(k.touched) == 0 {
		return nil
	}
	if err := k.Prepare(ctx, nil); err != nil {
		return err
	}
	return k.Committed(ctx)
}

func discarded(l *Letter, due map[int64]bool) bool {
	_, exists := due[l.id]
	return !exists
}

// abandon keeps a replay that cannot succeed from failing every later run too.
func (k *Keeper) abandon(ctx context.Context, cause error) error {
	if fault.From(cause, fault.Internal).Code.Transient() {
		return cause
	}
	if err := k.stored.Withdraw(context.WithoutCancel(ctx), k.answered); err != nil {
		return err
	}
	return cause
}

func (k *Keeper) hold(l *Letter, why *fault.Error) {
	if why.Code != fault.DLQHeld {
		// It failed again, before the engine could be given it.
		next := *l
		if next.Stages, next.Held = k.stages(l.Stream), nil; l.Doubtful {
			next.doubt()
		}
		if l.Stage != atSource {
			next.Stage, _ = k.entryOf(l)
		}
		k.conceal(&next, why, l)
		k.replace(l, &next)
		k.meter.Warn(refusedAgain(why))
	} else {
		l.Held = why
		k.touch(l)
		k.meter.Warn(new(*why))
	}
	k.meter.Credit(l.Stream, engine.Counts{Read: 1, DeadLettered: 1})
}

// refusedAgain has only the cause's code, since its words may quote the row.
func refusedAgain(cause *fault.Error) *fault.Error {
	return fault.New(fault.DLQAgain, "what was refused again, with %s, still waits among the dead letters", cause.Code)
}

func heldBack(suggestion, reason string, args ...any) *fault.Error {
	return fault.New(fault.DLQHeld, "a dead letter was not replayed: "+reason, args...).Suggest("%s", suggestion)
}

const rereadIt = "Have the row read again, with resync or by changing it at the source (a change log has a long value only if that changes too), or drop the letter with penstock dlq discard."

// entrant is a letter on its way back: its rows, the stage at which they come in, and what would reach the sink.
type entrant struct {
	letter     *Letter
	batch, out *record.Batch
	stage      int
	refusal    *fault.Error
}

// vet fills in the entrant, or says why its letter stays.
func (k *Keeper) vet(ctx context.Context, e *entrant) (refusal *fault.Error) {
	l := e.letter
	stage, sure := k.entryOf(l)
	switch {
	case !k.Tolerant():
		return heldBack("Stop that run, and replay again.", "the run that is under way has no dlq, so it could not keep a row that failed again")
	case l.stray != nil:
		return l.stray
	case k.passesOver(l) != nil:
		return k.passesOver(l)
	case l.Outdated:
		return heldBack(rereadIt, "the sink has a later change to its row, which could not be merged into it")
	case l.View.Connection != k.view(l.Stream).Connection && l.View.Connection != "":
		return heldBack("Replay it with a config that has that connection as its source.", "it was read through the connection %s", l.View.Connection)
	case k.view(l.Stream).Masks != "" && k.view(l.Stream).Masks != l.View.Masks:
		return heldBack(rereadIt, "the connection's masks have changed since it was read")
	case !sure:
		return heldBack("Replay with the transforms in their old order, changing one at a time.", "the transforms have changed too much to tell which of them it has passed")
	case k.skipsMask(l, stage):
		return heldBack("Move that mask to the end of the transforms for the replay.", "it would skip a mask that was added or changed before the stage that refused it")
	}
	if e.batch, refusal = k.rowsOf(ctx, l); refusal == nil {
		e.stage = stage
		e.out, refusal = k.lane.Try(e.batch, stage, k.marksOf(l, e.batch))
	}
	if refusal != nil && refusal.Code == fault.PolicyColumn {
		return heldBack(refusal.Suggestion+" A row that was read under other labels must be read again.", "%s", refusal.Message)
	}
	return refusal
}

// skipsMask reports whether a mask that the letter has not passed comes before the stage.
func (k *Keeper) skipsMask(l *Letter, stage int) bool {
	return slices.ContainsFunc(k.stages(l.Stream)[:stage], func(now spec.Stage) bool {
		return isMask(now) && !slices.ContainsFunc(l.Stages[:max(l.Stage, 0)], func(passed spec.Stage) bool { return passed.Hash == now.Hash })
	})
}

func (k *Keeper) rowsOf(ctx context.Context, l *Letter) (*record.Batch, *fault.Error) {
	if l.Stage != atSource {
		return l.batch()
	}
	source, able := k.feed(l.Stream).Source.(connector.Reparser)
	switch {
	case l.View.Masks != "":
		return nil, heldBack(rereadIt, "its text was not kept, because the connection %s has masks", l.View.Connection)
	case !able || len(l.Text) == 0:
		return nil, heldBack(rereadIt, "its source cannot read the row again from what was kept")
	}
	batch, err := source.Reparse(ctx, connector.Unreadable{Stream: l.Stream, Text: l.Text, Context: l.Context, Cause: l.Cause})
	if err != nil {
		return nil, k.feed(l.Stream).SourceError(err)
	}
	batch.Stream = l.Stream
	return batch, nil
}

// replayed ends the letter, or leaves it with its new cause. Rows that it was exploded into and that fail get letters of their own.
func (k *Keeper) replayed(trail *engine.Trail) error {
	l := k.replaying
	earlier := *l
	k.remove(l)
	return eachPassage(trail, k.targetOf(l.Stream, l.Origin.Object), func(p *passage) error {
		if len(p.rejected) == 0 && earlier.Unsure {
			// Only now is it known which older letters are about the same row.
			for _, h := range k.hits(p) {
				if h.letter.order < earlier.order {
					k.supersede(h, p)
				}
			}
		}
		for _, r := range p.rejected {
			k.meter.Warn(refusedAgain(r.Cause))
			next := k.compose(p, r, &earlier)
			if next.Unsure = next.Unsure || earlier.Unsure; l.gone {
				k.replace(l, next)
			} else if err := k.add(next); err != nil {
				return err
			}
		}
		return nil
	})
}
