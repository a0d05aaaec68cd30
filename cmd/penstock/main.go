// Command penstock moves data between files and databases.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/penstock-io/penstock/internal/api"
	"github.com/penstock-io/penstock/internal/cli"
	"github.com/penstock-io/penstock/internal/connectors"
)

func main() {
	releaseStartUpPages()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// The first signal stops cleanly; a second one then ends the process at once.
	context.AfterFunc(ctx, stop)
	// A closed pipe is then an error to clean up after, not a sudden end.
	signal.Ignore(syscall.SIGPIPE)

	app := cli.App{Service: api.New(connectors.Catalog(), os.Stderr), Version: version(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	os.Exit(app.Run(ctx, os.Args[1:]))
}

// release is set by the linker, for an archive or a package.
var release string

func version() string {
	if release != "" {
		return release
	}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" && build.Main.Version != "(devel)" {
		return build.Main.Version
	}
	return "devel"
}
