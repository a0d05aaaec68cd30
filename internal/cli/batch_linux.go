package cli

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// runAsBatchJob keeps this process's threads from interrupting others when they wake, such as the database that they feed.
// Their share of the processor stays as it is. It only saves time, so a failure does not matter.
func runAsBatchJob() {
	// A seccomp filter may answer these calls by killing the process.
	if filter, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); err != nil || filter != 0 {
		return
	}
	// The policy is each thread's own, and later ones inherit it.
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name()) // the kernel wrote it
		if settings, err := unix.SchedGetAttr(id, 0); err == nil && settings.Policy == unix.SCHED_NORMAL {
			settings.Policy = unix.SCHED_BATCH
			_ = unix.SchedSetAttr(id, settings, 0)
		}
	}
}
