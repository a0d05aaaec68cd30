package api

import (
	"encoding/json"

	"github.com/penstock-io/penstock/internal/op"
)

type dryRunArgument struct {
	DryRun bool `json:"dry_run" doc:"Only rehearse the run, and change nothing."`
}

// runOrRehearsal is the result of an operation that takes dry_run. In JSON it is the one or the other.
type runOrRehearsal struct{ op.Result }

func orRun(run *runResult, err error) (*runOrRehearsal, error) {
	if run == nil {
		return nil, err
	}
	return &runOrRehearsal{run}, err
}

func orRehearsal(rehearsal *dryRun, err error) (*runOrRehearsal, error) {
	if rehearsal == nil {
		return nil, err
	}
	return &runOrRehearsal{rehearsal}, err
}

func (r *runOrRehearsal) MarshalJSON() ([]byte, error) { return op.Marshal(r.Result), nil }

func (r *runOrRehearsal) UnmarshalJSON(text []byte) error {
	var kind struct {
		DryRun bool            `json:"dry_run"`
		Runs   json.RawMessage `json:"runs"`
	}
	if err := json.Unmarshal(text, &kind); err != nil {
		return err
	}
	if r.Result = (&runResult{}); kind.DryRun {
		r.Result = &dryRun{}
	} else if kind.Runs != nil {
		r.Result = &severalRuns{}
	}
	return json.Unmarshal(text, r.Result)
}

// runOrChange is get_run's result. In JSON it is the one or the other.
type runOrChange struct{ op.Result }

func (r *runOrChange) MarshalJSON() ([]byte, error) { return op.Marshal(r.Result), nil }

func (r *runOrChange) UnmarshalJSON(text []byte) error {
	var kind struct{ Operation string }
	if err := json.Unmarshal(text, &kind); err != nil {
		return err
	}
	if r.Result = (&runResult{}); kind.Operation != "" {
		r.Result = &changeView{}
	}
	return json.Unmarshal(text, r.Result)
}
