package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/penstock-io/penstock/internal/op"
)

func (a *App) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions, Example: "  penstock version",
		Run: func(*cobra.Command, []string) {
			build := struct {
				Version  string `json:"version"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{a.Version, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			if a.json {
				a.print(nil, op.Success(build, build), &op.Screen{Out: a.Stdout})
				return
			}
			fmt.Fprintf(a.Stdout, "penstock %s (%s, %s)\n", build.Version, build.Go, build.Platform)
		},
	}
}
