package api

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/module"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/plugin"
	"github.com/penstock-io/penstock/internal/scaffold"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/internal/trust"
)

type newPluginArguments struct {
	Name   string `json:"name" required:"true" doc:"Its type in a pipeline."`
	Module string `json:"module" doc:"Its Go module path."`
	Path   string `json:"path" doc:"A new folder in the workspace."`
}

type newPlugin struct {
	Path      string   `json:"path"`
	NextSteps []string `json:"next_steps"`
}

func (s *Service) scaffoldConnector() *op.Operation {
	return s.scaffoldPlugin(scaffold.Connector, "Writes a working Go module for a source and sink plugin, with tests. next_steps build and install it.")
}

func (s *Service) scaffoldProcessor() *op.Operation {
	return s.scaffoldPlugin(scaffold.Processor, "Writes a working Go module for a WebAssembly transform, with tests. next_steps build and install it.")
}

func (s *Service) scaffoldPlugin(kind scaffold.Kind, description string) *op.Operation {
	return op.New(op.About{
		Name: "scaffold_" + string(kind), Command: string(kind) + " new", Title: "Start a " + string(kind) + " plugin", Writes: true,
		Scope: access.RunWrite,
		Route: "POST /v1/scaffold/" + string(kind), Offline: true,
		Description: description,
		Positional:  []string{"name"}, Example: "penstock " + string(kind) + " new acme",
	}, func(ctx context.Context, call *op.Call, in newPluginArguments) (*newPlugin, error) {
		usual := "penstock-" + string(kind) + "-" + in.Name
		p, path := scaffold.Plugin{Kind: kind, Name: in.Name, Module: cmp.Or(in.Module, "example.com/"+usual)}, cmp.Or(in.Path, usual)
		if err := s.checkNewPlugin(p); err != nil {
			return nil, err
		}
		root, folder, err := s.placeForPlugin(call, path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = root.Close() }() // each file is closed by itself
		if err := scaffold.Vacant(root, folder); err != nil {
			return nil, fault.New(fault.InvalidArgument, "nothing was written to %s: %w", fault.Quote(path), err).Suggest("Give path a new folder.")
		}
		if _, err := s.consent(ctx, call, func(i *intent) error {
			i.Target, i.Effects = in.Name, []connector.Effect{{Action: connector.CreateFile, Target: path, Message: "writes a Go module to " + path}}
			return nil
		}); err != nil {
			return nil, err
		}
		files, err := p.Files()
		if err == nil {
			err = scaffold.Write(root, folder, files)
		}
		if err != nil {
			return nil, fault.New(fault.Unavailable, "cannot write to %s: %w", fault.Quote(path), cmp.Or(errors.Unwrap(err), err)).Suggest("Check the folder's permissions, and the space on its disk.")
		}
		return &newPlugin{filepath.Clean(path), s.nextSteps(p, filepath.Join(root.Name(), folder))}, nil
	})
}

// takenByGo lists how the standard library's paths start, and the go command's own words.
const takenByGo = `all archive bufio builtin bytes cmd cmp compress container context crypto database debug embed encoding errors expvar flag fmt go hash html image
	index internal io iter log main maps math mime net os path plugin reflect regexp runtime slices sort std strconv strings structs sync syscall testing text time
	tool toolchain unicode unique unsafe vendor weak work`

func (s *Service) checkNewPlugin(p scaffold.Plugin) error {
	taken := connector.Names(s.builtIn.Transforms)
	if p.Kind == scaffold.Connector {
		taken = append(connector.Names(s.builtIn.Sources), connector.Names(s.builtIn.Sinks)...)
	}
	switch invalid := module.CheckImportPath(p.Module); {
	case !plugin.ValidName().MatchString(p.Name):
		return fault.New(fault.InvalidArgument, "%s cannot name a plugin", fault.Quote(p.Name)).Suggest("Use up to 64 letters, digits, _ and -, starting with a letter.")
	case slices.Contains(taken, p.Name):
		return fault.New(fault.InvalidArgument, "%s is built in", p.Name).Suggest("Give the plugin another name.")
	case invalid != nil || strings.HasPrefix(p.Module+"/", scaffold.Module+"/") || slices.Contains(strings.Fields(takenByGo), strings.Split(p.Module, "/")[0]):
		return fault.New(fault.InvalidArgument, "%s cannot be the plugin's module", fault.Quote(p.Module)).Suggest("Give a path such as example.com/%s.", p.Name)
	}
	return nil
}

// placeForPlugin holds every caller to the workspace and the allowed folders.
func (s *Service) placeForPlugin(call *op.Call, path string) (_ *os.Root, folder string, _ error) {
	operator, invalid := s.operator(call)
	if invalid != nil {
		return nil, "", invalid
	} else if call.Limited() {
		return nil, "", fault.New(fault.TrustConnection, "this caller is limited to certain connections, and may not write files")
	}
	_, records, err := s.runs(call)
	if err != nil {
		return nil, "", err
	}
	policy, place := s.policy(&store.Definition{}, operator, records), trust.PlaceAt(s.workspace.Dir, path).Path()
	policy.Allow.Folders = append([]trust.Place{trust.PlaceAt(s.workspace.Dir, ".")}, policy.Allow.Folders...)
	within, refusal := policy.Path(place)
	if refusal != nil {
		return nil, "", fault.New(fault.TrustPath, "%s is outside the workspace, or is a place that Penstock keeps to itself", fault.Quote(path)).
			Suggest("Give a new folder in the workspace, or in one that --allow-path names.")
	}
	root, err := os.OpenRoot(within)
	if err != nil {
		return nil, "", fault.From(err, fault.Unavailable)
	}
	folder, _ = filepath.Rel(within, place) // both are absolute, and one holds the other
	return root, folder, nil
}

func (s *Service) nextSteps(p scaffold.Plugin, folder string) []string {
	shelf := cmp.Or(cmp.Or(s.plugins.Folders...), filepath.Join(s.workspace.Dir, "plugins"))
	inModule, installed := "go -C "+shellWord(folder), filepath.Join(shelf, p.Name)
	build := inModule + " build -o " + shellWord(installed) + " ."
	if p.Kind == scaffold.Processor {
		build = "GOOS=wasip1 GOARCH=wasm " + inModule + " build -o " + shellWord(installed+".wasm") + " ."
	}
	self, _ := os.Executable() // without it, the name will do
	return []string{inModule + " test ./...", build, shellWord(cmp.Or(self, "penstock")) + " connectors list --dir " + shellWord(s.workspace.Dir) + " --connectors.path " + shellWord(shelf)}
}

func shellWord(text string) string {
	if plain, _ := regexp.MatchString(`^[\w./-]+$`, text); plain {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func (p *newPlugin) Summary() any {
	return struct {
		Path string `json:"path"`
	}{p.Path}
}

func (p *newPlugin) Show(screen *op.Screen) {
	screen.Line("Wrote %s. To test, install and list it:", p.Path)
	screen.Document("  " + strings.Join(p.NextSteps, "\n  ") + "\n")
}
