package store

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
	"github.com/penstock-io/penstock/internal/schedule"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

// onEach runs a test on each kind of store. Each call of another stands for another process on the same one.
func onEach(t *testing.T, test func(t *testing.T, another func() *Store)) {
	for name, url := range map[string]func(*testing.T) string{
		"sqlite":   func(*testing.T) string { return "" },
		"postgres": func(t *testing.T) string { return pgtest.New(t).URL },
	} {
		t.Run(name, func(t *testing.T) {
			workspace, url := t.TempDir(), url(t)
			test(t, func() *Store { return open(t, workspace, url) })
		})
	}
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func change(t *testing.T, s *Store, use func(*Tx) error) {
	t.Helper()
	must(t, s.Change(t.Context(), use))
}

func runIDs(t *testing.T, s *Store, pipeline string) (ids []string) {
	must(t, s.EachRun(t.Context(), pipeline, math.MaxInt64, func(run *Run) bool { ids = append(ids, run.ID); return true }))
	return ids
}

func TestAStoreReadsAsEmptyUntilItIsWritten(t *testing.T) {
	onEach(t, func(t *testing.T, another func() *Store) {
		s := another()
		must(t, s.View(t.Context(), func(*Tx) error { return errors.New("there is nothing to view") }))
		state, err := s.Check(t.Context())
		equal(t, []any{runIDs(t, s, ""), state, err}, "[[] has not been made yet; the first run makes it <nil>]")
		must(t, s.Notes("p").Put(t.Context(), "k", "old"))
		must(t, s.Notes("p").Put(t.Context(), "k", "it's é"))
		note, err := another().Notes("p").Get(t.Context(), "k")
		equal(t, []any{note, err}, "[it's é <nil>]")
		state, err = another().Check(t.Context())
		equal(t, []any{state, err}, "[is whole, and of a format that this release reads <nil>]")
		change(t, s, func(tx *Tx) error { return tx.exec(`UPDATE penstock_migrations SET version_id = 9999`) })
		_, err = another().Run(t.Context(), "x")
		connectortest.WantCode(t, err, fault.StoreNewer)
	})
}

func TestRacingFirstWritersShareOneStoreAndOneKeyAndTakeTurns(t *testing.T) {
	onEach(t, func(t *testing.T, another func() *Store) {
		var writers sync.WaitGroup
		for i := range 6 {
			s := another()
			writers.Go(func() {
				if i%2 == 0 {
					if _, err := s.Queue(t.Context()); err != nil {
						t.Error(err)
					}
				}
				err := s.Change(t.Context(), func(tx *Tx) error {
					_, err := tx.AddRevision("p", &Definition{Config: "text"})
					if earlier, _ := tx.RunWithKey("same"); earlier == nil {
						return errors.Join(err, tx.AddRun(&Run{ID: "first", IdempotencyKey: "same"}))
					}
					return err
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		s := another()
		equal(t, runIDs(t, s, ""), "[first]")
		change(t, s, func(tx *Tx) error {
			revisions, err := tx.Revisions("p", 10)
			equal(t, len(revisions), 6)
			for _, revision := range revisions {
				d, err := s.Unseal(revision)
				equal(t, []any{d.Config, err}, "[text <nil>]")
			}
			return err
		})
	})
}

func TestRunsArePagedAndPruned(t *testing.T) {
	onEach(t, func(t *testing.T, another func() *Store) {
		s := another()
		change(t, s, func(tx *Tx) (err error) {
			for i := range 450 {
				err = errors.Join(err, tx.AddRun(&Run{ID: fmt.Sprint("r", i), Pipeline: fmt.Sprint("p", i%2), UpdatedAt: time.Unix(int64(i), 0)}))
			}
			return errors.Join(err, tx.PutTask(&Task{RunID: "r1", Lease: "l"}), tx.PutDeployment(&Deployment{Pipeline: "p0", RunID: "r20"}), tx.RequestCancel("r449"))
		})
		equal(t, []any{len(runIDs(t, s, "")), len(runIDs(t, s, "p1")), runIDs(t, s, "p0")[0]}, "[450 225 r448]")
		change(t, s, func(tx *Tx) error {
			cancelled, err := tx.UpdateRun(&Run{ID: "r449", State: Running, UpdatedAt: tx.Now})
			equal(t, cancelled, true)
			return err
		})
		for _, want := range []bool{true, false} {
			some, err := s.PruneRuns(t.Context(), time.Unix(448, 0))
			equal(t, []any{some, err}, []any{want, nil})
		}
		equal(t, runIDs(t, s, ""), "[r449 r448 r20 r1]")
	})
}

func TestADeploymentComesBackWholeAndIsForgottenAlone(t *testing.T) {
	onEach(t, func(t *testing.T, another func() *Store) {
		s := another()
		want := &Deployment{Pipeline: "p", WakeAt: time.Unix(5, 0).UTC(), Stamp: "s", Wish: Wish{2, false, &schedule.Cron{Cron: "@daily", Timezone: "UTC"}, []string{"t"}, true},
			Trial: &Trial{ID: "t", Fallback: &Wish{Revision: 1}}}
		must(t, s.Notes("p").Put(t.Context(), "k", "v"))
		must(t, s.Notes("later").Put(t.Context(), "k", "v"))
		change(t, s, func(tx *Tx) error {
			return errors.Join(tx.PutDeployment(want), tx.PutDeployment(&Deployment{Pipeline: "later", WakeAt: tx.Now.Add(time.Hour)}), tx.PutDeployment(&Deployment{Pipeline: "never"}))
		})
		change(t, another(), func(tx *Tx) error {
			if due, err := tx.Due(); err != nil || !reflect.DeepEqual(due, []*Deployment{want}) {
				t.Errorf("got %+v, %v", due, err)
			}
			must(t, tx.Forget("p"))
			left, err := tx.Deployments()
			forgotten, _ := tx.HoldsState("p")
			kept, _ := tx.HoldsState("later")
			equal(t, []any{len(left), forgotten, kept}, "[2 false true]")
			return err
		})
	})
}

func TestLettersAreStagedAndSettled(t *testing.T) {
	onEach(t, func(t *testing.T, another func() *Store) {
		letters, ctx := another().Letters("p"), t.Context()
		holds := func(want string) {
			t.Helper()
			var got []string
			must(t, another().Letters("p").Each(ctx, 0, func(l Letter) (bool, error) {
				got = append(got, fmt.Sprintf("%d %s %q %t %t", l.ID, l.Code, l.Body, l.Unconfirmed, l.Copied))
				return true, nil
			}))
			equal(t, got, want)
		}
		must(t, letters.Stage(ctx, []byte("outline"), []Letter{{Code: "a", Body: []byte{0, 255}}, {Code: "b", Body: []byte("two")}}, nil))
		outline, err := letters.Staged(ctx)
		equal(t, []any{string(outline), err}, "[outline <nil>]")
		holds(`[1 a "\x00\xff" true false 2 b "two" true false]`)
		must(t, letters.Settle(ctx, Outcome{Made: true}))
		must(t, errors.Join(letters.Request(ctx, []int64{1, 2}), letters.Withdraw(ctx, []int64{1}), letters.MarkCopied(ctx, []int64{2})))
		due, err := letters.Due(ctx)
		equal(t, []any{due, err}, "[map[1:false 2:true] <nil>]")
		for _, c := range []struct {
			Outcome
			want string
		}{
			{Outcome{Doubted: true}, `[1 a "\x00\xff" true false 2 b "two" true true]`},
			{Outcome{Made: true, Confirmed: []int64{2}}, `[2 c "new" false true]`},
		} {
			must(t, letters.Stage(ctx, nil, []Letter{{ID: 2, Code: "c", Body: []byte("new")}}, []int64{1}))
			must(t, letters.Settle(ctx, c.Outcome))
			holds(c.want)
		}
		counts, err := letters.Counts(ctx)
		equal(t, []any{counts, err}, "[map[c:1] <nil>]")
		must(t, letters.Discard(ctx, []int64{2}))
		holds("[]")
	})
}

func TestWritesUnderALostLeaseFail(t *testing.T) {
	onEach(t, func(t *testing.T, another func() *Store) {
		s := another()
		change(t, s, func(tx *Tx) error {
			return errors.Join(tx.PutTask(&Task{RunID: "r", Node: s.NodeID(), Lease: "old", LeaseUntil: tx.Now.Add(time.Hour)}), tx.PutTask(&Task{RunID: "w", Lease: "w", Asked: true, LeaseUntil: tx.Now.Add(time.Hour)}))
		})
		must(t, s.Under("old").Notes("p").Put(t.Context(), "k", "in time"))
		change(t, another(), func(tx *Tx) error {
			must(t, tx.DropNode(s.NodeID()))
			lapsed, err := tx.Lapsed()
			waiting, _ := tx.Waiting()
			equal(t, []any{len(lapsed), waiting, err}, "[1 1 <nil>]")
			lapsed[0].Lease = "new"
			return tx.PutTask(lapsed[0])
		})
		connectortest.WantCode(t, s.Under("old").Notes("p").Put(t.Context(), "k", "late"), fault.RunInterrupted)
		connectortest.WantCode(t, s.Under("old").Letters("p").Stage(t.Context(), nil, []Letter{{Code: "a"}}, nil), fault.RunInterrupted)
		note, err := s.Notes("p").Get(t.Context(), "k")
		equal(t, []any{note, err}, "[in time <nil>]")
	})
}

// Each waiting transaction of a frozen process would get the lock in turn, and keep it until its timeout.
func TestAProcessHasOneChangeAtATimeWaitingInPostgres(t *testing.T) {
	db, workspace := pgtest.New(t), t.TempDir()
	holder, waiter := open(t, workspace, db.URL), open(t, workspace, db.URL)
	change(t, waiter, func(*Tx) error { return nil })
	const waiting = "select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'advisory'"
	var changes sync.WaitGroup
	change(t, holder, func(*Tx) error {
		for range 4 {
			changes.Go(func() { equal(t, waiter.Change(t.Context(), func(*Tx) error { return nil }), nil) })
		}
		for db.Query(waiting) == "0" {
			time.Sleep(10 * time.Millisecond)
		}
		time.Sleep(300 * time.Millisecond) // for any others to arrive
		equal(t, db.Query(waiting), 1)
		return nil
	})
	changes.Wait()
}

func TestOneProcessAtATimeHasAPipeline(t *testing.T) {
	onEach(t, func(t *testing.T, another func() *Store) {
		first, second := another(), another()
		release, err := first.Claim(t.Context(), "p")
		must(t, err)
		for _, s := range []*Store{first, second} {
			_, err = s.Claim(t.Context(), "p")
			connectortest.WantCode(t, err, fault.RunActive)
		}
		release()
		for _, pipeline := range []string{"p", "q"} {
			release, err = second.Claim(t.Context(), pipeline)
			must(t, err)
			defer release()
		}
	})
}

func TestAProcessWithAnotherKeyIsRefused(t *testing.T) {
	onEach(t, func(t *testing.T, another func() *Store) {
		change(t, another(), func(tx *Tx) error { return tx.RenewNode("box", 7, tx.Now.Add(time.Hour)) })
		change(t, another(), (*Tx).CheckKey)
		t.Setenv(KeyVariable, "another")
		connectortest.WantCode(t, another().Change(t.Context(), (*Tx).CheckKey), fault.StoreKey)
	})
}

// The dumps are as in TestEveryFormatVersionOpensWhole, of a server that was killed, and leave River's tables out.
func TestDeploymentsAndTasksOfEveryFormatVersionOpenWhole(t *testing.T) {
	t.Setenv(KeyVariable, "the key of the dumps")
	known, err := migrations.ReadDir(postgresDialect.migrations)
	must(t, err)
	for version := deploymentsSince; version <= len(known); version++ {
		onEach(t, func(t *testing.T, another func() *Store) {
			s := another()
			dump := func(suffix string) string {
				text, err := os.ReadFile(fmt.Sprint("testdata/v", version, suffix))
				must(t, err)
				return string(text)
			}
			if server, shared := s.backend.(*postgres); shared {
				_, err := pgtest.Run(t.Context(), server.config.ConnString(), dump(".postgres.sql"))
				must(t, err)
			} else {
				must(t, os.Mkdir(filepath.Dir(s.keyPath), 0o700))
				execute(t, s.files()[0], dump(".sql"))
			}
			_, err := s.Queue(t.Context())
			must(t, err)
			if templates, err := s.Templates(t.Context()); version >= templatesSince {
				must(t, err)
				first, err := s.TemplateVersion(t.Context(), "daily", 1)
				must(t, err)
				got := templates[0]
				equal(t, []any{got.Kind, got.Newest, got.Stable(), got.Channels, got.Deprecated, first.Config[:12], first.Screened}, "[pipeline 2 1 map[qa:2] [2] {name: daily false]")
			}
			if version >= accessSince {
				wantAccessOfTheDumps(t, s)
			}
			change(t, s, func(tx *Tx) error {
				d, err := tx.Deployment("nightly")
				must(t, err)
				revision, err := tx.Revision("nightly", d.Revision)
				must(t, err)
				definition, err := s.Unseal(revision)
				equal(t, []any{*d.Schedule, d.WakeAt.Hour(), definition.Config[:13], definition.Params, definition.Trusted, err}, "[{0 3 * * * Europe/London} 3 name: nightly [{n 3}] true <nil>]")
				run, err := tx.RunWithKey("slow")
				must(t, err)
				task, err := tx.Task(run.ID)
				must(t, err)
				definition, err = s.Entrusted(task)
				equal(t, []any{run.State, run.Queued, task.Node == run.Node, task.Asked, definition.Config[:10], definition.Remote}, "[running true true true name: slow true]")
				return err
			})
		})
	}
}

func TestEachLaneSettlesOnlyWhatItHasStaged(t *testing.T) {
	onEach(t, func(t *testing.T, another func() *Store) {
		letters, ctx := another().Letters("p"), t.Context()
		for _, lane := range []string{"a", "b", "c"} {
			must(t, letters.Of(lane).Stage(ctx, []byte(lane), []Letter{{Code: fault.Code(lane), Body: []byte(lane)}}, nil))
		}
		must(t, errors.Join(letters.Of("a").Settle(ctx, Outcome{}), letters.Of("b").Settle(ctx, Outcome{Made: true})))
		counts, err := letters.Counts(ctx)
		must(t, err)
		staging, err := letters.Staging(ctx)
		must(t, err)
		outline, err := letters.Of("c").Staged(ctx)
		equal(t, []any{counts, staging, string(outline), err}, "[map[b:1 c:1] [c] c <nil>]")
	})
}
