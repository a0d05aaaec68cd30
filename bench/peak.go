//go:build unix

package main

import (
	"os"
	"runtime"
	"syscall"
)

// peakBytes is the process's largest resident size, which macOS reports in bytes and Linux in KiB.
func peakBytes(process *os.ProcessState) int64 {
	peak := process.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "darwin" {
		return peak
	}
	return peak << 10
}
