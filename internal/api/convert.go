package api

import (
	"context"
	"strings"

	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/edit"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
)

type convertArguments struct {
	Config string `json:"config" required:"true" doc:"The pipeline file's text."`
}

type converted struct {
	// Config is neither cut nor redacted, since it takes the place of the caller's own text.
	Config  string `json:"config"`
	Dialect string `json:"dialect,omitempty"`
	validation
}

// convert is for people alone, since it gives a literal password back.
func (s *Service) convert() *op.Operation {
	return op.New(op.About{
		Name: "convert", Command: "convert", Title: "Write a Conduit or faucet file in Penstock's terms",
		Scope:       access.CatalogRead,
		CommandOnly: true, Offline: true,
		Description: "Prints a Conduit or faucet file's native form. Every command also takes such a file as it is.",
		Positional:  []string{"config"}, Example: "penstock convert conduit.yaml > orders.yaml",
	}, func(ctx context.Context, call *op.Call, in convertArguments) (*converted, error) {
		pipeline, findings := s.checkText(ctx, call, in.Config)
		result := &converted{Dialect: pipeline.Dialect, validation: validationOf(findings)}
		if findings.Err() != nil {
			return result, findings.Err()
		}
		if result.Config = in.Config; pipeline.Dialect != "" {
			var documents []string
			for _, native := range spec.Native(in.Config) {
				documents = append(documents, edit.Write(native))
			}
			result.Config = strings.Join(documents, "---\n")
		}
		return result, nil
	})
}

func (c *converted) Show(screen *op.Screen) {
	c.show(screen)
	screen.Document(c.Config)
}
