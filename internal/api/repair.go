package api

import (
	"context"
	"fmt"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/edit"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/repair"
	"github.com/penstock-io/penstock/internal/spec"
)

type repairPlan struct {
	Fixes []repair.Step `json:"fixes"`
	Hash  string        `json:"hash"`
	// reported has the errors that no fix mends.
	reported
	summary repairSummary
}

type repairSummary struct {
	Fixes int `json:"fixes"`
	// Remaining counts the errors that the config would have after every fix.
	Remaining int `json:"remaining"`
}

// planRepair fails only for text that cannot be read as a pipeline, in which no fix can be looked for.
func (s *Service) planRepair(ctx context.Context, call *op.Call, config string) (*repair.Plan, error) {
	if _, err := spec.Parse(config); err != nil && len(spec.Split(config)) > 1 {
		return nil, fault.New(fault.InvalidArgument, "the file has several YAML documents, and a fix's path could be in any").Suggest("Repair each as a text of its own.")
	}
	plan := repair.NewPlan(config, func(text string) fault.List {
		_, findings := s.checkText(ctx, call, text)
		return findings
	})
	if first := plan.Unmended; len(first) > 0 && (first[0].Code == fault.ConfigParse || first[0].Code == fault.ConfigTooLarge) {
		return nil, first[0]
	}
	return plan, nil
}

func (s *Service) repair() *op.Operation {
	return withConfig(s, op.About{
		Name: "repair", Command: "pipelines repair", Title: "Plan a pipeline's sure fixes",
		Scope: access.CatalogRead,
		Route: "POST /v1/repair", Offline: true,
		Description: "Lists the sure fixes for a config's errors, each safe, restart or data_path, with a hash for repair_apply.",
		Positional:  []string{"config"}, Example: "penstock pipelines repair orders.yaml",
	}, func(ctx context.Context, call *op.Call, in configArgument) (*repairPlan, error) {
		plan, err := s.planRepair(ctx, call, in.Config)
		if err != nil {
			return nil, err
		}
		fixes, cut := op.Fit(plan.Steps, op.ResultBytes)
		result := &repairPlan{fixes, plan.Hash, report(plan.Unmended, op.ResultBytes-len(op.Marshal(fixes))), repairSummary{len(plan.Steps), plan.Remaining}}
		result.Truncated = result.Truncated || cut || plan.Truncated
		return result, nil
	})
}

func (r *repairPlan) Summary() any { return r.summary }

func (r *repairPlan) Show(screen *op.Screen) {
	if r.show(screen); len(r.Fixes) == 0 {
		screen.Line("There is no sure fix to make.")
		return
	}
	showSteps(screen, r.Fixes)
	screen.Line("Nothing was changed. --apply makes the safe fixes, and with --escalate all. Hash: %s", r.Hash)
}

func showSteps(screen *op.Screen, steps []repair.Step) {
	rows := [][]string{{"LINE", "PATH", "CLASS", "FIX"}}
	for _, step := range steps {
		action := string(step.Op)
		if step.Op != fault.FixRemove {
			action += " to " + fault.Quote(step.Value)
		}
		rows = append(rows, []string{fmt.Sprint(step.Line), step.ConfigPath, string(step.Class), action})
	}
	screen.Table(rows)
}

type selectArgument struct {
	Select []string `json:"select" doc:"The configPaths of the fixes to apply. By default the safe ones."`
}

type repairApplyArguments struct {
	configArgument
	Hash string `json:"hash" required:"true" doc:"From repair, for this very config."`
	selectArgument
}

type repaired struct {
	// Config is neither cut nor redacted, since it takes the place of the caller's own text.
	Config  string        `json:"config"`
	Applied []repair.Step `json:"applied"`
	Skipped []repair.Skip `json:"skipped"`
	// Errors counts those that Config still has.
	Errors    int  `json:"errors"`
	Truncated bool `json:"truncated,omitempty"`
	summary   repairedSummary
}

type repairedSummary struct {
	Applied int  `json:"applied"`
	Skipped int  `json:"skipped"`
	Valid   bool `json:"valid"`
}

func (s *Service) repairApply() *op.Operation {
	return withConfig(s, op.About{
		Name: "repair_apply", Command: "pipelines repair --apply", ToolOnly: true, Title: "Apply a repair plan", Writes: true, Idempotent: true,
		Scope: access.RunWrite, Storeless: true,
		Route: "POST /v1/repair/apply", Offline: true,
		Description: "Gives back the config with repair's fixes made and all else as it was. Never applies a data_path fix. Stores nothing.",
	}, func(ctx context.Context, call *op.Call, in repairApplyArguments) (*repaired, error) {
		result, err := s.applyRepair(ctx, call, in.Config, &in.Hash, repair.Choice{Select: in.Select})
		if result != nil && in.stored != nil {
			// The text is not the caller's own.
			pipeline, _ := s.checkText(ctx, call, result.Config)
			result.Config = pipeline.Shown(result.Config)
		}
		return result, err
	})
}

// applyRepair takes a nil hash for whatever the plan is now.
func (s *Service) applyRepair(ctx context.Context, call *op.Call, config string, hash *string, choice repair.Choice) (*repaired, error) {
	plan, err := s.planRepair(ctx, call, config)
	if err != nil {
		return nil, err
	}
	if hash != nil && *hash != plan.Hash {
		return nil, fault.New(fault.RepairStale, "the hash is not that of this config's plan, so nothing was applied")
	}
	mended, applied, skipped := plan.Apply(config, choice)
	_, findings := s.checkText(ctx, call, mended)
	r := &repaired{Config: mended, Errors: len(findings.Errors()), summary: repairedSummary{len(applied), len(skipped), findings.Err() == nil}}
	for i := range applied {
		applied[i].Value = fault.Cut(applied[i].Value, 200) // the config has it whole
	}
	room := max(op.ResultBytes-len(op.Marshal(mended)), op.ResultBytes/4)
	r.Skipped, _ = op.Fit(skipped, room/2)
	r.Applied, _ = op.Fit(applied, room-len(op.Marshal(r.Skipped)))
	r.Truncated = plan.Truncated || len(r.Skipped) < len(skipped) || len(r.Applied) < len(applied)
	return r, nil
}

type repairFileArguments struct {
	Config string  `json:"config" required:"true" doc:"The pipeline file's text."`
	Apply  bool    `json:"apply" doc:"Make the safe fixes."`
	Hash   *string `json:"hash" doc:"Apply nothing unless the plan still has this hash."`
	selectArgument
	Escalate bool `json:"escalate" doc:"Also make the fixes that need a restart, or change which data is read or written."`
}

// repairFile is repair_apply for a person, who alone may escalate.
func (s *Service) repairFile() *op.Operation {
	return op.New(op.About{
		Name: "repair_file", Command: "pipelines repair", CommandOnly: true, Writes: true,
		Scope: access.WorkspaceAdmin, Storeless: true,
		Description: "With --apply it rewrites the file, or prints the result if that is -.",
		Positional:  []string{"config"}, Example: "penstock pipelines repair orders.yaml --apply --escalate",
	}, func(ctx context.Context, call *op.Call, in repairFileArguments) (*repaired, error) {
		if !in.Apply {
			return nil, fault.New(fault.InvalidArgument, "--hash, --select and --escalate need --apply").Suggest("Add --apply, or leave them out to see the plan.")
		}
		result, err := s.applyRepair(ctx, call, in.Config, in.Hash, repair.Choice{Select: in.Select, Escalate: in.Escalate})
		if err == nil && call.File != "" && result.Config != in.Config {
			err = edit.Save(call.File, in.Config, result.Config)
		}
		if err != nil {
			return nil, err
		}
		return result, nil
	})
}

func (r *repaired) Summary() any { return r.summary }

func (r *repaired) Show(screen *op.Screen) {
	if screen.File == "-" {
		screen.Document(r.Config)
		screen = &op.Screen{Out: screen.Err}
	}
	if len(r.Applied) > 0 {
		showSteps(screen, r.Applied)
	} else {
		screen.Line("Nothing was changed.")
	}
	for _, skip := range r.Skipped {
		advice := map[fault.Code]string{fault.RepairDataPath: "; --escalate makes it", fault.RepairUnselected: "; --select or --escalate makes it"}[skip.Code]
		screen.Line("Skipped %s: %s%s [%s]", skip.ConfigPath, skip.Message, advice, skip.Code)
	}
	if r.Errors > 0 {
		screen.Line("The pipeline still has %s: see penstock pipelines validate.", plural(int64(r.Errors), "error"))
	} else {
		screen.Line("The pipeline is valid.")
	}
}
