package file

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
)

func TestALinkToNothingFailsAnIncrementalReadAndKeepsItsPlace(t *testing.T) {
	w := newWorkspace(t, map[string]string{"in/app.csv": "id\n1\n"})
	w.must(os.Symlink("app.csv", w.path("in/latest.csv")))
	s := w.syncing(`"path":"in"`)
	s.gets(`{"id":1}`)
	w.must(os.Rename(w.path("in/app.csv"), w.path("in/old.csv")))
	s.fails(fault.SourceNotFound)
	w.put("in/app.csv", "id\n2\n")
	s.gets(`{"id":2}`)
}

func TestAFollowingReadWaitsForALinksTarget(t *testing.T) {
	w := newWorkspace(t, map[string]string{"in/app.csv": "id\n1\n"})
	w.must(os.Symlink("app.csv", w.path("in/latest.csv")))
	enough, dangling := errors.New("enough"), false
	out := &warnedOutput{onWarning: func(warning *fault.Error) {
		if warning.Code == fault.SourceNotFound {
			w.put("in/app.csv", "id\n2\n")
		}
	}}
	sync := &connector.Sync{Follow: true, Checkpoint: func(_ connector.Positions, caughtUp bool) error {
		// The first to say that it has caught up must have read the target.
		if !dangling {
			dangling = true
			return os.Rename(w.path("in/app.csv"), w.path("in/old.csv"))
		} else if caughtUp {
			return enough
		}
		return nil
	}}
	source := connectortest.Build(w, Source(), w.env, `{"path":"in","read":"incremental","poll":"1ms"}`)
	err := source.Read(w.Context(), connector.ReadRequest{From: connector.Positions{}, Sync: sync}, out)
	if rows := connectortest.Lines(out.Batches...); !errors.Is(err, enough) || !slices.Equal(rows, []string{`{"id":1}`, `{"id":2}`}) {
		t.Errorf("got %v (%v)", rows, err)
	}
	if !slices.ContainsFunc(out.Warnings, func(warning *fault.Error) bool { return warning.Code == fault.SourceNotFound }) {
		t.Errorf("got the warnings %v", out.Warnings)
	}
}

func TestAFolderThatLooksEmptyForAWhileForgetsNoFile(t *testing.T) {
	delivered := map[string]string{}
	for i := range mostGone + 2 {
		delivered[fmt.Sprintf("in/%d.csv", i)] = "id\n1\n"
	}
	w := newWorkspace(t, delivered)
	s := w.syncing(`"path":"in"`)
	s.gets(slices.Repeat([]string{`{"id":1}`}, len(delivered))...)
	w.must(errors.Join(os.Rename(w.path("in"), w.path("away")), os.Mkdir(w.path("in"), 0o700)))
	s.gets()
	w.must(errors.Join(os.Remove(w.path("in")), os.Rename(w.path("away"), w.path("in"))))
	s.gets()

	w.must(os.RemoveAll(w.path("in")))
	w.put("in/new.csv", "id\n2\n")
	s.gets(`{"id":2}`)
	if at, err := parsePosition(s.at["in"]); err != nil || len(at.Files) != mostGone+1 {
		t.Errorf("the position has not shrunk to %d files (%v)", mostGone+1, err)
	}
}

func TestRotationsAndLinksInAnyOrderGiveEachRowOnce(t *testing.T) {
	for seed := range uint64(30) {
		random, w := rand.New(rand.NewPCG(seed, 1)), newWorkspace(t, nil)
		s := w.syncing(`"path":"in"`)
		var names, written, got []string
		grow := func(name string) {
			id := len(written) + 1
			w.add("in/"+name, fmt.Sprintln(id))
			// The system's clock may not tick between two writes.
			w.must(os.Chtimes(w.path("in/"+name), time.Time{}, time.Unix(int64(id), 0)))
			written = append(written, fmt.Sprintf(`{"id":%d}`, id))
		}
		deliver := func(name string) {
			w.put("in/"+name, "id\n")
			grow(name)
			names = append(names, name)
		}
		look := func() {
			_, linkless := os.Lstat(w.path("in/latest.csv"))
			if _, nothing := os.Stat(w.path("in/latest.csv")); linkless == nil && nothing != nil {
				s.fails(fault.SourceNotFound)
				return
			}
			rows, err := s.run("")
			w.must(err)
			got = append(got, rows...)
		}
		deliver("0.csv")
		for range 60 {
			some, other := random.IntN(len(names)), fmt.Sprintf("%d.csv", random.IntN(6))
			switch free := !slices.Contains(names, other); random.IntN(7) {
			case 0:
				if free {
					deliver(other)
				}
			case 1:
				grow(names[some])
			case 2:
				if free {
					w.must(os.Rename(w.path("in/"+names[some]), w.path("in/"+other)))
					names[some] = other
				}
			case 3:
				w.must(errors.Join(os.RemoveAll(w.path("in/latest.csv")), os.Symlink(other, w.path("in/latest.csv"))))
			case 4:
				w.must(os.RemoveAll(w.path("in/latest.csv")))
			default:
				look()
			}
		}
		w.must(os.RemoveAll(w.path("in/latest.csv")))
		look()
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(written))) {
			t.Errorf("seed %d: got %v, want 1 to %d once each", seed, got, len(written))
		}
	}
}

func TestAFollowingReadSendsNothingOfAFileThatIsNotWrittenYet(t *testing.T) {
	s := newWorkspace(t, map[string]string{"in/a.csv": ""}).syncing(`"path":"in","file_column":"f"`)
	enough := errors.New("enough")
	s.follow, s.after = true, func() error { return enough }
	if _, err := s.run(""); !errors.Is(err, enough) || len(s.last.Batches) > 0 {
		t.Errorf("got %d batches (%v)", len(s.last.Batches), err)
	}
}

type warnedOutput struct {
	connectortest.Collector
	onWarning func(*fault.Error)
}

func (o *warnedOutput) Warn(warning *fault.Error) {
	o.Collector.Warn(warning)
	o.onWarning(warning)
}
