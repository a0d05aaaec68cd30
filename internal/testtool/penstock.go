package testtool

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
)

// WithPenstock builds the binary as it is released or, if the tests have the race detector, with that. It is at path while run runs.
func WithPenstock(path *string, run func() int) (status int) {
	folder, err := os.MkdirTemp("", "penstock-test-*")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer func() { _ = os.RemoveAll(folder) }() // the tests' verdict stands
	*path = filepath.Join(folder, "penstock")
	command := exec.Command("go", "build", "-ldflags=-w", "-o", *path, "github.com/penstock-io/penstock/cmd/penstock")
	command.Env = append(os.Environ(), "CGO_ENABLED=0")
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		command.Args, command.Env = slices.Insert(command.Args, 2, "-race"), nil
	}
	if output, err := command.CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "%v\n%s", err, output)
		return 1
	}
	return run()
}
