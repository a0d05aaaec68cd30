// Package plugin offers the programs and modules in some folders as connectors and transforms.
package plugin

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/wire"
)

// ValidName reports whether a plugin may have it. Each part of it is also good in a Go module's path.
var ValidName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,63}$`) })

// Shelf looks at its folders anew for each catalog, so a plugin is there as soon as it is installed. It starts none until that is needed.
type Shelf struct {
	// Folders are absolute, and need not exist.
	Folders   []string
	Workspace string

	mu    sync.Mutex
	known map[string]*plugin
}

// plugin is one file, as it was when it was last looked at.
type plugin struct {
	name  string
	file  fs.FileInfo
	start func(memoryMiB int) (running, error)
	// processor says that it is a module.
	processor bool

	describing  sync.Mutex
	description wire.Description
	problem     *fault.Error
	describedAt time.Time
}

// Catalog adds the plugins to what is built in. Until one is used, nobody knows whether it is a source or a sink,
// and only those that are named here have a description.
func (s *Shelf) Catalog(builtIn *connector.Catalog, named ...string) *connector.Catalog {
	if len(s.Folders) == 0 {
		return builtIn
	}
	plugins, _ := s.look(builtIn)
	return extend(builtIn, plugins, func(p *plugin, kind wire.Kind) (wire.Offer, bool) {
		if !slices.Contains(named, p.name) {
			return wire.Offer{}, true
		}
		description, _ := p.describe() // its definition has the problem
		return description[kind], true
	})
}

// Described is Catalog with each plugin asked what it is. The warnings say why any file is left out.
func (s *Shelf) Described(builtIn *connector.Catalog) (*connector.Catalog, fault.List) {
	plugins, warnings := s.look(builtIn)
	var asking sync.WaitGroup
	problems := make(fault.List, len(plugins))
	for i, p := range plugins {
		asking.Go(func() { _, problems[i] = p.describe() })
	}
	asking.Wait()
	for _, problem := range problems {
		if problem != nil {
			warnings = append(warnings, new(*problem))
		}
	}
	for _, warning := range warnings {
		warning.Severity = fault.SeverityWarning
	}
	return extend(builtIn, plugins, func(p *plugin, kind wire.Kind) (wire.Offer, bool) {
		description, _ := p.describe()
		offer, offered := description[kind]
		return offer, offered
	}), warnings
}

func extend(builtIn *connector.Catalog, plugins []*plugin, offers func(*plugin, wire.Kind) (wire.Offer, bool)) *connector.Catalog {
	catalog := &connector.Catalog{Sources: slices.Clip(builtIn.Sources), Transforms: slices.Clip(builtIn.Transforms), Sinks: slices.Clip(builtIn.Sinks)}
	for _, p := range plugins {
		if offer, offered := offers(p, wire.Source); offered && !p.processor {
			catalog.Sources = append(catalog.Sources, define(p, wire.Source, offer, p.newSource))
		}
		if offer, offered := offers(p, wire.Sink); offered && !p.processor {
			catalog.Sinks = append(catalog.Sinks, define(p, wire.Sink, offer, p.newSink))
		}
		if offer, offered := offers(p, wire.Transform); offered && p.processor {
			catalog.Transforms = append(catalog.Transforms, define(p, wire.Transform, offer, p.newTransform))
		}
	}
	return catalog
}

func define[T any](p *plugin, kind wire.Kind, offer wire.Offer, construct func(*setting.Value, *connector.Env) (T, error)) connector.Definition[T] {
	info := connector.Info{Name: p.name, Description: offer.Description, Tier: connector.Experimental, Plugin: true}
	if offer.Tier == connector.Tested || offer.Tier == connector.Certified {
		info.Tier = offer.Tier
	}
	return connector.DefineElsewhere(info, func() (*setting.Field, *fault.Error) { return p.settings(kind) }, construct)
}

func (s *Shelf) look(builtIn *connector.Catalog) (plugins []*plugin, warnings fault.List) {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := map[bool][]string{false: slices.Concat(connector.Names(builtIn.Sources), connector.Names(builtIn.Sinks)), true: connector.Names(builtIn.Transforms)}
	found := map[string]*plugin{}
	for _, folder := range slices.Compact(slices.Clone(s.Folders)) {
		entries, err := os.ReadDir(folder)
		if err != nil {
			warnings = append(warnings, fault.New(fault.PluginUnusable, "the folder of plugins %s cannot be read: %w", fault.Quote(filepath.Base(folder)), errors.Unwrap(err)).
				Suggest("Create it, or mend the flag. A relative path starts at the workspace."))
		}
		for _, entry := range entries {
			path := filepath.Join(folder, entry.Name())
			name, processor := strings.CutSuffix(strings.TrimSuffix(entry.Name(), ".exe"), ".wasm")
			file, err := os.Stat(path)
			if err != nil || !file.Mode().IsRegular() || strings.HasPrefix(name, ".") {
				continue
			}
			runs := file.Mode()&0o111 != 0 || (runtime.GOOS == "windows" && filepath.Ext(path) == ".exe")
			if !runs && !processor && strings.Contains(name, ".") {
				continue // a README, or a checksum
			}
			name = strings.TrimSuffix(name, filepath.Ext(name))
			rival := slices.IndexFunc(plugins, func(p *plugin) bool { return p.name == name && p.processor == processor })
			switch refusal := fault.New(fault.PluginUnusable, "the file %s is left out", fault.Quote(entry.Name())); {
			case !runs && !processor:
				warnings = append(warnings, refusal.Suggest("It is not executable: use chmod +x."))
			case !ValidName().MatchString(name):
				warnings = append(warnings, refusal.Suggest("Name it with letters, digits, _ and -, starting with a letter."))
			case slices.Contains(taken[processor], name):
				warnings = append(warnings, refusal.Suggest("The name %s is taken: rename the file.", name))
			case rival >= 0:
				// One may be an old copy, and nothing says which.
				plugins[rival] = &plugin{name: name, processor: processor, start: func(int) (running, error) { return running{}, errors.New("two files have that name") }}
			default:
				found[path] = s.plugin(path, name, file, processor)
				plugins = append(plugins, found[path])
			}
		}
	}
	s.known = found
	return plugins, warnings
}

func (s *Shelf) plugin(path, name string, file fs.FileInfo, processor bool) *plugin {
	if p := s.known[path]; p != nil && os.SameFile(p.file, file) && p.file.Size() == file.Size() && p.file.ModTime().Equal(file.ModTime()) {
		return p
	} else if processor {
		return &plugin{name: name, file: file, processor: true, start: newModule(path).start}
	}
	return &plugin{name: name, file: file, start: executable{path, s.Workspace}.start}
}

func (p *plugin) open(memoryMiB int) (*session, error) {
	r, err := p.start(memoryMiB)
	if err != nil {
		return nil, fault.New(fault.PluginUnusable, "the plugin %s cannot be started: %w", p.name, err)
	}
	return newSession(p.name, r), nil
}

// describe remembers a failure only for a while, since its cause may lie outside the file.
func (p *plugin) describe() (wire.Description, *fault.Error) {
	const retryAfter = 30 * time.Second
	p.describing.Lock()
	defer p.describing.Unlock()
	if p.description != nil || (p.problem != nil && time.Since(p.describedAt) < retryAfter) {
		return p.description, p.problem
	}
	description, err := p.askWhatItIs()
	if p.problem, p.describedAt = nil, time.Now(); err != nil {
		p.problem = fault.From(err, fault.PluginUnusable)
	} else {
		p.description = description
	}
	return p.description, p.problem
}

func (p *plugin) askWhatItIs() (description wire.Description, _ error) {
	s, err := p.open(usualMemoryMiB)
	if err != nil {
		return nil, err
	}
	defer func() { _ = s.end() }() // it has answered, or failed to
	if _, err := s.ask(context.Background(), promptly, wire.New(wire.Describe, nil), &description, nil); err != nil {
		return nil, err
	}
	maps.DeleteFunc(description, func(kind wire.Kind, _ wire.Offer) bool {
		return ownSettings(kind) == nil || (kind == wire.Transform) != p.processor
	})
	if len(description) == 0 {
		return nil, fault.New(fault.PluginUnusable, "the plugin %s offers nothing that its form allows", p.name).
			Suggest("Build a source or a sink as an executable, and a transform for GOOS=wasip1 GOARCH=wasm as NAME.wasm.")
	}
	for kind, offer := range description {
		if err := checkTree(kind, &offer.Settings); err != nil {
			return nil, s.fail(wire.Violate("settings in which %v", err))
		}
	}
	return description, nil
}
