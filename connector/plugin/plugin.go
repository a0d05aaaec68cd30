// Package plugin makes a program of a connector or a transform, which Penstock then uses like one that is built in.
//
// A connector is built as an executable, and a transform for GOOS=wasip1 GOARCH=wasm.
package plugin

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/wire"
)

// Plugin has a Source, a Sink or both, or else a Transform. Its file's name is its type in a pipeline.
type Plugin struct {
	Source    connector.Definition[connector.Source]
	Sink      connector.Definition[connector.Sink]
	Transform connector.Definition[connector.Transform]
}

// Serve is all of a plugin's main. It takes stdin and stdout for itself, and what is printed after that goes to stderr.
func Serve(p Plugin) {
	if os.Getenv(wire.Variable) == "" {
		fmt.Fprintln(os.Stderr, "This is a plugin. Put it in the folder that Penstock's --connectors.path names.")
		os.Exit(2)
	}
	in, out := os.Stdin, os.Stdout
	os.Stdout = os.Stderr
	// The host shows the end of stderr, so the cause comes after the stack.
	defer func() {
		if cause := recover(); cause != nil {
			fmt.Fprintf(os.Stderr, "%spanic: %v\n", debug.Stack(), cause)
			os.Exit(2)
		}
	}()
	outliveHost()
	p.serve(in, out)
}

func (p Plugin) serve(in io.Reader, out io.Writer) {
	g := &guest{Plugin: p, host: newHost(in, out)}
	defer g.release()
	for request := range g.host.requests() {
		if g.host.tell(g.answer(g.host.ctx, request)) != nil {
			return
		}
	}
}

// guest is one process's connector, and what it has open.
type guest struct {
	Plugin
	host *host

	source    connector.Source
	sink      connector.Sink
	writer    connector.Writer
	stored    connector.Stored
	transform *binder
}

func (g *guest) answer(ctx context.Context, request wire.Frame) wire.Frame {
	answer, fallback := g.asSource, fault.SourceFailed
	switch {
	case request.Type == wire.Describe:
		return done(g.describe())
	case request.Type == wire.Build:
		traits, err := with(request, g.build)
		return done(traits).Failing(err, fault.FieldInvalid)
	case g.sink != nil:
		answer, fallback = g.asSink, fault.SinkFailed
	case g.transform != nil:
		answer, fallback = g.transform.answer, fault.TransformFailed
	}
	reply, err := answer(ctx, request)
	reply.Type = wire.Done
	return reply.Failing(err, fallback)
}

func done(value any) wire.Frame { return wire.New(wire.Done, value) }

// with calls work with the request's value.
func with[In, Out any](request wire.Frame, work func(In) (Out, error)) (out Out, _ error) {
	var in In
	if err := request.Read(&in); err != nil {
		return out, err
	}
	return work(in)
}

func unknown(request wire.Frame) error {
	return fault.New(fault.PluginProtocol, "the plugin cannot answer %s", request.Type)
}

func offer[T any](description wire.Description, kind wire.Kind, d connector.Definition[T]) {
	if d.Settings != nil {
		description[kind] = wire.Offer{Description: d.Description, Tier: d.Tier, Settings: *d.Settings()}
	}
}

func (g *guest) describe() wire.Description {
	description := wire.Description{}
	offer(description, wire.Source, g.Source)
	offer(description, wire.Sink, g.Sink)
	offer(description, wire.Transform, g.Transform)
	return description
}

func (g *guest) build(setup wire.Setup) (traits wire.Traits, _ error) {
	settings, err := setup.Value()
	if err != nil {
		return traits, err
	}
	var findings fault.List
	switch setup.Kind {
	case wire.Source:
		if g.source, findings = g.Source.Build(setting.Decoder{}, settings, g.host.env(setup)); g.source != nil {
			traits = sourceTraits(g.source)
		}
	case wire.Sink:
		if g.sink, findings = g.Sink.Build(setting.Decoder{}, settings, g.host.env(setup)); g.sink != nil {
			traits = sinkTraits(g.sink)
		}
	case wire.Transform:
		g.transform = &binder{}
		g.transform.Transform, findings = g.Transform.Build(setting.Decoder{}, settings, &connector.Env{Log: os.Stderr})
	}
	return traits, findings.Err()
}

// release discards what the host has left open by going away.
func (g *guest) release() {
	if g.writer != nil {
		_ = g.writer.Close() // nobody is left to tell
	}
	if g.stored != nil {
		g.stored.Close()
	}
}
