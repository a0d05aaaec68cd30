package repair

import (
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/edit"
)

// Choice says which of a plan's steps to take.
type Choice struct {
	// Select has the steps' paths. Without any, the safe steps are meant.
	Select []string
	// Escalate allows DataPath steps and, without Select, means all steps. Only a person may ask for it.
	Escalate bool
}

// Skip is a step that was not taken, or a selected path that has none.
type Skip struct {
	ConfigPath string     `json:"configPath"`
	Class      Class      `json:"class,omitempty"`
	Code       fault.Code `json:"code"`
	Message    string     `json:"message"`
	Suggestion string     `json:"suggestion"`
}

func skip(step Step, reason *fault.Error) Skip {
	return Skip{fault.Cut(step.ConfigPath, 2000), step.Class, reason.Code, reason.Message, reason.Code.Describe().Remedy}
}

// Apply takes the chosen steps in the config that the plan was made for.
func (p *Plan) Apply(config string, choice Choice) (mended string, applied []Step, skipped []Skip) {
	var chosen []Step
	var fixes []fault.Fix
	for _, step := range p.Steps {
		switch selected := slices.Contains(choice.Select, step.ConfigPath); {
		case !selected && len(choice.Select) > 0:
		case step.Class == DataPath && !choice.Escalate:
			skipped = append(skipped, skip(step, fault.New(fault.RepairDataPath, "the fix changes which data is read or written")))
		case step.Class == Restart && !choice.Escalate && !selected:
			skipped = append(skipped, skip(step, fault.New(fault.RepairUnselected, "the fix would restart a running pipeline")))
		default:
			chosen, fixes = append(chosen, step), append(fixes, step.Fix)
		}
	}
	mended, refusals := edit.Apply(config, fixes...)
	for i, step := range chosen {
		if refusals[i] != nil {
			skipped = append(skipped, skip(step, refusals[i]))
		} else {
			applied = append(applied, step)
		}
	}
	for _, path := range choice.Select {
		if !slices.ContainsFunc(p.Steps, func(step Step) bool { return step.ConfigPath == path }) {
			skipped = append(skipped, Skip{
				ConfigPath: fault.Cut(path, 2000), Code: fault.NotFound, Message: "the plan has no fix here", Suggestion: "Give a configPath as the plan spells it.",
			})
		}
	}
	return mended, applied, skipped
}
