package api

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
)

const operatorFile = "penstock.yaml"

// operatorSettings is the workspace's penstock.yaml.
type operatorSettings struct {
	Store string `json:"store" example:"sqlite:state.db" doc:"Where runs are recorded: sqlite:PATH or memory."`
}

func readOperatorSettings(workspace string) (settings operatorSettings, err error) {
	file, err := os.Open(filepath.Join(workspace, operatorFile))
	if errors.Is(err, fs.ErrNotExist) {
		return settings, nil
	}
	var text string
	if err == nil {
		text, err = op.ReadConfig(file)
		_ = file.Close()
	}
	if err != nil {
		return settings, fault.New(fault.Unavailable, "cannot read %s: %w", operatorFile, err).Suggest("Check its permissions.")
	}
	value, invalid := spec.Parse(text)
	if invalid == nil {
		findings := setting.Decoder{}.Decode(new(setting.Describe[operatorSettings]()), value, &settings)
		if len(findings) == 0 {
			return settings, nil
		}
		invalid = findings[0]
	}
	return settings, invalid.InFile(operatorFile, invalid.Line, invalid.Column)
}
