// Package testtool finds the programs that tests run: Penstock, and its independent witnesses.
package testtool

import (
	"os"
	"os/exec"
	"testing"
)

// Need returns the program's path. Without the program, or under -short, it skips the test, but never in CI.
func Need(t testing.TB, program string) string {
	t.Helper()
	if testing.Short() {
		t.Skipf("-short does not use %s", program)
	}
	path, err := exec.LookPath(program)
	if err != nil {
		Lacking(t, program)
	}
	return path
}

// Lacking skips a test that cannot run here, or fails it in CI.
func Lacking(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is missing; make test installs it", what)
	}
	t.Skipf("%s is missing; make test installs it", what)
}
