//go:build linux

package chaos

import (
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-io/penstock/fault"
)

// chosen returns the short form's routes, or in the whole campaign all that suit.
func chosen(suits func(route) bool, short ...route) []route {
	if !*whole {
		return short
	}
	return slices.DeleteFunc(routes(), func(r route) bool { return !suits(r) })
}

func TestCampaign(t *testing.T) {
	l := newLab(t)
	each := func(name string, routes []route, together bool, disturb func(*trial)) {
		t.Run(name, func(t *testing.T) {
			for _, r := range routes {
				t.Run(r.String(), func(t *testing.T) {
					if together {
						t.Parallel()
					}
					disturb(l.newTrial(t, r))
				})
			}
		})
	}
	each("kills", chosen(func(route) bool { return true },
		route{file, postgres, incremental}, route{s3, sqlite, overwrite}, route{sqlite, s3, incremental}, route{postgres, mariaDB, mirror}, route{mariaDB, file, changeLog},
	), true, (*trial).kills)
	each("cuts", chosen(func(r route) bool { return !r.from.isLocal() || !r.to.isLocal() },
		route{postgres, s3, changeLog}, route{s3, mariaDB, incremental},
	), true, (*trial).cuts)
	// A restart would strike other trials too.
	each("restarts", chosen(func(r route) bool {
		return r.from.hasLog() != r.to.hasLog() && (r.from == sqlite || r.to == sqlite) || r.from.hasLog() && r.to.hasLog()
	},
		route{mariaDB, postgres, changeLog},
	), false, (*trial).restarts)
	each("frozen", chosen(func(r route) bool {
		return r.from == postgres && r.mode == changeLog || r.to == postgres && r.mode == incremental || r.from == r.to && r.mode == mirror
	},
		route{postgres, s3, changeLog},
	), true, (*trial).freeze)
}

// kills strikes runs that catch up and runs that follow, also while they recover from the last kill.
func (tr *trial) kills() {
	wanted := 3
	if *whole {
		wanted = 5
	}
	for struck, misses := 0, 0; struck < wanted; {
		var p *process
		moment, stopWriting := tr.within(tr.took), func() {}
		if tr.mode != overwrite && tr.dice.IntN(2) == 0 {
			stopWriting, p, moment = tr.keepWriting(15*time.Millisecond), tr.run("--follow"), tr.within(tr.took+500*time.Millisecond)
		} else {
			tr.grow(pick(tr.dice, 100, 2000, large))
			p = tr.run()
		}
		if !p.endsWithin(moment) {
			_ = p.Process.Kill() // it may have ended just now
			<-p.ended
		}
		stopWriting()
		before, killed := tr.reached, p.ProcessState.Sys().(syscall.WaitStatus).Signaled()
		if !killed {
			if err := tr.outcome(p); err != nil || misses > 50 {
				tr.Fatalf("the run ended by itself: %v", err)
			}
			tr.took, misses = max(moment*3/4, time.Millisecond), misses+1
		}
		if tr.compare(!killed); killed {
			totals.struck(map[bool]string{true: "kills before the run's first commit", false: "kills after it"}[tr.reached == before])
			if struck++; struck == wanted || tr.dice.IntN(3) > 0 {
				tr.catchUp()
			}
		}
	}
}

// outlives has a fault strike a run, which must get over it by itself. The fault says whether it met anything.
func (tr *trial) outlives(name string, times int, strike func() bool) {
	if tr.mode == overwrite {
		for struck, tries := 0, 0; struck < times; tries++ {
			if tries > 50 {
				tr.Fatal("the fault never meets a run")
			}
			tr.grow(2000)
			p, moment := tr.run(), tr.within(tr.took)
			if p.endsWithin(moment) {
				tr.took = max(moment*3/4, time.Millisecond)
			} else if strike() {
				totals.struck(name)
				struck++
			}
			// One that has yet to read anything gives up after two tries.
			if err := tr.outcome(p); err != nil && !err.Code.Transient() {
				tr.Fatalf("the run fails with %s: %s", err.Code, err.Message)
			} else if tr.compare(err == nil); err != nil {
				tr.catchUp()
			}
		}
		return
	}
	p := tr.run("--follow")
	for range times {
		stopWriting := tr.keepWriting(15 * time.Millisecond)
		for time.Sleep(tr.within(time.Second)); !strike(); time.Sleep(tr.within(100 * time.Millisecond)) {
			if p.endsWithin(0) {
				tr.Fatalf("the run has ended: %v", tr.outcome(p))
			}
		}
		totals.struck(name)
		stopWriting()
		tr.grow(1)
		tr.awaitVersion(tr.history.version(), p)
		tr.compare(true)
	}
	must(tr.T, p.Process.Signal(os.Interrupt))
	if err := tr.outcome(p); err != nil && err.Code != fault.Cancelled {
		tr.Fatalf("an interrupt ends the run with %s: %s", err.Code, err.Message)
	}
	tr.catchUp()
}

func (tr *trial) cuts() {
	relays := slices.DeleteFunc([]*relay{tr.source.relay, tr.sink.relay}, func(r *relay) bool { return r == nil })
	tr.outlives("cuts of a server's connections", 2, func() bool { return pick(tr.dice, relays...).cut(tr.within(150*time.Millisecond)) > 0 })
}

func (tr *trial) restarts() {
	servers := slices.DeleteFunc([]system{tr.from, tr.to}, func(s system) bool { return !s.hasLog() })
	tr.outlives("restarts of a database", 1, func() bool {
		tr.lab.restart(tr.T, pick(tr.dice, servers...), tr.dice)
		return true
	})
}
