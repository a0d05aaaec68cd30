package plugin

import (
	"errors"
	"os"
	"strconv"

	"github.com/penstock-io/penstock/internal/child"
	"github.com/penstock-io/penstock/internal/wire"
)

// executable is a connector plugin. Each read, writer or look at its system is a process of its own.
type executable struct{ path, workspace string }

func (e executable) start(int) (r running, _ error) {
	theirIn, stdin, err := os.Pipe()
	if err != nil {
		return r, err
	}
	stdout, theirOut, err := os.Pipe()
	if err != nil {
		return r, errors.Join(err, theirIn.Close(), stdin.Close())
	}
	cmd := child.Command(e.workspace, e.path)
	cmd.Stdin, cmd.Stdout, cmd.Env = theirIn, theirOut, append(cmd.Env, wire.Variable+"="+strconv.Itoa(wire.Version))
	process, err := child.Start(cmd)
	_, _ = theirIn.Close(), theirOut.Close()
	if err != nil {
		_, _ = stdin.Close(), stdout.Close()
		if inner, is := errors.AsType[*os.PathError](err); is {
			err = inner.Err // its path is the operator's
		}
		return r, err
	}
	// Something that it has started may hold its stdout open.
	go func() {
		<-process.Exited
		process.Kill()
	}()
	return running{stdin, stdout, &process.Stderr, process.Kill, func() error {
		process.Await()
		return process.Outcome
	}}, nil
}
