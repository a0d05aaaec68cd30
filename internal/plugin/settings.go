package plugin

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/wire"
)

// connectorLimits is what every connector plugin takes beside its own settings, and processorLimits every processor.
type connectorLimits struct {
	Timeout string `json:"plugin_timeout" default:"1m" plain:"true" doc:"How long the plugin may be silent before it is taken to hang."`
}

type processorLimits struct {
	Timeout   string `json:"plugin_timeout" default:"10s" doc:"How long the plugin may take over one batch, up to 5m."`
	MemoryMiB int    `json:"plugin_memory_mib" default:"256" min:"16" max:"2048" doc:"The most memory for each batch that it works on at once, in MiB."`
}

const usualMemoryMiB = 256

// ownSettings is nil for an unknown kind.
func ownSettings(kind wire.Kind) *setting.Field {
	switch kind {
	case wire.Source, wire.Sink:
		return new(setting.Describe[connectorLimits]())
	case wire.Transform:
		return new(setting.Describe[processorLimits]())
	}
	return nil
}

// reserved lists the keys that a pipeline file or a connection has beside a plugin's settings.
func reserved(kind wire.Kind) []string {
	if kind == wire.Transform {
		return append(ownSettings(kind).Names(), "type", "id", "when", "workers")
	}
	return append(ownSettings(kind).Names(), "type", "connection", "id", "transforms", "description", "access", "root", "streams", "mask", "mask_key", "mask_unrelated")
}

func checkTree(kind wire.Kind, tree *setting.Field) error {
	if tree.Kind != setting.KindObject {
		return errors.New("the top is no object")
	}
	for _, name := range reserved(kind) {
		if tree.Member(name) != nil {
			return fmt.Errorf("one is named %q, which Penstock takes for its own", name)
		}
	}
	return tree.Sound()
}

func (p *plugin) settings(kind wire.Kind) (*setting.Field, *fault.Error) {
	description, problem := p.describe()
	if problem != nil {
		return nil, problem
	}
	offer, offered := description[kind]
	if !offered {
		return nil, fault.New(fault.FieldInvalid, "the plugin %s is no %s", p.name, kind).Suggest("list_connectors shows what it is.")
	}
	return &setting.Field{Kind: setting.KindObject, Fields: slices.Concat(offer.Settings.Fields, ownSettings(kind).Fields)}, nil
}

// part decodes the limits, whose faults have been reported with those of the other settings, and returns the plugin's own.
func (p *plugin) part(kind wire.Kind, settings *setting.Value, limits any) wire.Setup {
	fields := ownSettings(kind)
	ours, theirs := settings.Split(fields.Names()...)
	_ = setting.Decoder{}.Decode(fields, ours, limits)
	all, _ := p.settings(kind) // it has been described
	return wire.NewSetup(kind, all, theirs)
}

func timeout(text string, longest time.Duration, findings *fault.List) time.Duration {
	length := setting.Duration("plugin_timeout", text, time.Millisecond, findings)
	if length > longest {
		*findings = append(*findings, fault.New(fault.FieldInvalid, "plugin_timeout is above the most allowed").At("plugin_timeout").Suggest("Give %s or less.", longest))
	}
	return length
}

// written returns a text setting as far as the text alone tells, or else its default.
func (p *plugin) written(kind wire.Kind, settings *setting.Value, key string) string {
	fields, _ := p.settings(kind)
	if value := settings.Get(key); value != nil && value.Shape == setting.Text && !value.Pending() {
		return value.Resolved("").Text
	} else if fields != nil && fields.Member(key) != nil {
		return fields.Member(key).Default
	}
	return ""
}
