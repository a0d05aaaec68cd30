package singer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/child"
)

const (
	// pulse is how often the rows in hand are passed on, however few.
	pulse = 200 * time.Millisecond
)

// longestLine is in bytes. Tests lower it.
var longestLine = 256 << 20

// errEnough ends a run that has shown what was wanted.
var errEnough = errors.New("enough")

// exitError is a tap that ran, and failed.
type exitError struct {
	status int
	cause  *fault.Error
}

func (e exitError) Error() string { return e.cause.Error() }
func (e exitError) Unwrap() error { return e.cause }

// process is a tap that has been started.
type process struct {
	*child.Process
	// lines is closed at the end of stdout, and unread then says why, unless it was a proper end.
	lines  chan string
	unread error
}

// run calls each for every line of the tap's stdout, and idle at every pulse. Nothing that it started outlives it.
func (f *folder) run(ctx context.Context, args []string, each func(line string) error, idle func() error) error {
	if refusal := f.env.Permit(connector.Subprocess); refusal != nil {
		return refusal
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	stdout, writing, err := os.Pipe()
	if err != nil {
		return scratchFailure(err)
	}
	cmd, p := f.command(args), &process{lines: make(chan string, 16)}
	cmd.Stdout = writing
	p.Process, err = child.Start(cmd)
	if err = errors.Join(err, writing.Close()); err != nil {
		_ = stdout.Close()
		return f.cannotStart(err)
	}
	go p.read(stdout)
	err = p.pump(ctx, each, func() error {
		if err := f.keepRotated(ctx); err != nil {
			return err
		}
		return idle()
	})
	p.Stop()
	_ = stdout.Close()
	for range p.lines { // until the reader has ended
	}
	if unsaved := f.keepRotated(ctx); unsaved != nil {
		return unsaved
	} else if err == nil {
		err = p.failure()
	}
	return err
}

// cannotStart leaves out the program's path on a connection, where it is the operator's.
func (s *source) cannotStart(err error) *fault.Error {
	if inner, is := errors.AsType[*exec.Error](err); is {
		err = inner.Err
	}
	if inner, is := errors.AsType[*os.PathError](err); is {
		err = inner.Err
	}
	tap := "the tap"
	if s.env.Beyond == nil {
		tap += " " + fault.Quote(s.Command[0])
	}
	return fault.New(fault.SourceNotFound, "cannot start %s: %w", tap, err).At("command").
		Suggest("Give the program's path, or a name on PATH, and each argument as an item of its own. A script needs a #! line and the right to be run.")
}

func (f *folder) command(args []string) *exec.Cmd {
	cmd := child.Command(f.env.Workspace, f.Command[0], slices.Concat(f.Command[1:], []string{"--config", filepath.Join(f.path, configFile)}, args)...)
	for _, variable := range f.Env {
		cmd.Env = append(cmd.Env, variable.Key+"="+variable.Value)
	}
	return cmd
}

func (p *process) read(stdout *os.File) {
	defer close(p.lines)
	lines := bufio.NewScanner(stdout)
	for lines.Buffer(make([]byte, min(64<<10, longestLine)), longestLine); lines.Scan(); {
		p.lines <- lines.Text()
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		p.unread = fault.New(fault.DataTooLarge, "the tap wrote a line of more than %d bytes", longestLine).Suggest("Deselect the largest fields in its catalog.")
	} else if lines.Err() != nil {
		p.unread = fault.New(fault.SourceFailed, "cannot read the tap's output: %w", lines.Err())
	}
}

// pump returns nil once the tap has exited and all its output has been handled.
func (p *process) pump(ctx context.Context, each func(string) error, idle func() error) (err error) {
	pulses := time.NewTicker(pulse)
	defer pulses.Stop()
	lines, exited := p.lines, p.Exited
	for silence := time.Duration(0); err == nil && (lines != nil || exited != nil); {
		select {
		case line, open := <-lines:
			if silence = 0; open {
				err = each(line)
			} else {
				lines, err = nil, p.unread
			}
		case <-exited:
			exited, silence = nil, 0
		case <-pulses.C:
			// Something that the tap left running may hold its stdout open for good.
			if silence += pulse; exited == nil && silence > child.Grace {
				p.Kill()
			}
			err = idle()
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (p *process) failure() error {
	if p.Outcome == nil || errors.Is(p.Outcome, exec.ErrWaitDelay) {
		return nil
	}
	err := fault.New(fault.SourceFailed, "the tap failed with %v, and wrote nothing to stderr", p.Outcome).At("command").Suggest("Mend what the tap reports, most often in config.")
	if said := p.Stderr.String(); said != "" {
		err.Message = fmt.Sprintf("the tap failed with %v; its stderr ends: %s", p.Outcome, said)
	}
	return exitError{p.Status(), err}
}
