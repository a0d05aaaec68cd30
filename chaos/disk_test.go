//go:build linux

package chaos

import (
	"fmt"
	"os"
	"regexp"
	"syscall"
	"testing"
	"time"
)

// disk is a real file system, in memory, whose size can be changed.
type disk string

const roomy = 3 << 30

// patienceWithFullDisk is how long it stays full, since a run or its server may wait for room.
const patienceWithFullDisk = 10 * time.Second

func mountDisk(t *testing.T) disk {
	dir, err := os.MkdirTemp("", "penstock-disk-*") //nolint:usetesting // PostgreSQL's user could not enter a test's own
	must(t, err)
	t.Cleanup(func() { must(t, os.Remove(dir)) })
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("mode=1777,size=", roomy)); err != nil && *whole {
		t.Fatal("a full disk takes the right to mount one: ", err)
	} else if err != nil {
		t.Skip("a full disk takes the right to mount one: ", err)
	}
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return disk(dir)
}

// leave makes the disk as large as what it holds, and that many bytes.
func (d disk) leave(free int) error {
	var usage syscall.Statfs_t
	if err := syscall.Statfs(string(d), &usage); err != nil {
		return err
	}
	return syscall.Mount("tmpfs", string(d), "tmpfs", syscall.MS_REMOUNT, fmt.Sprint("size=", int(usage.Blocks-usage.Bfree)*int(usage.Bsize)+free))
}

var namesTheDisk = regexp.MustCompile(`(?i)no space|has room`)

// The store, the temporary files, the destination and its server are all on the disk.
func TestFullDisk(t *testing.T) {
	l := newLab(t)
	d := mountDisk(t)
	t.Setenv("TMPDIR", string(d))
	t.Setenv("GOTMPDIR", string(d))
	suits := func(r route) bool { return r.from == file || r.from == postgres && r.mode.readsChanges() }
	for _, r := range chosen(suits, route{file, file, incremental}, route{file, sqlite, overwrite}) {
		t.Run(r.String(), func(t *testing.T) {
			tr := l.newTrial(t, r)
			tr.catchUp()
			for struck, free := 0, 4<<20; struck < 2; free /= 2 {
				tr.grow(large)
				// A server may have room in its files, which the growing table uses up in the end.
				if tr.history.version() > 30 {
					t.Fatal("no run fails on a full disk")
				}
				must(t, patiently(func() error { return d.leave(tr.dice.IntN(free + 1)) }))
				p := tr.run()
				p.endsWithin(patienceWithFullDisk)
				must(t, d.leave(roomy))
				err := tr.outcome(p)
				if tr.compare(err == nil); err != nil {
					if !namesTheDisk.MatchString(err.Message + err.Suggestion) {
						t.Errorf("%s does not name its cause: %s. %s", err.Code, err.Message, err.Suggestion)
					}
					totals.struck("full disks")
					struck++
					tr.catchUp()
				}
			}
		})
	}
}
