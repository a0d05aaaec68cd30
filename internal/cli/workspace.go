package cli

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
)

// open reads the variables of the flags that every command has, and opens the workspace.
func (a *App) open(command *cobra.Command) (err error) {
	ruled, stored := a.workspace.Policy+a.workspace.DefaultConfig != "", command.Flags().Changed("store")
	if err := readVariables(command, "dir", "store", "template-store", "policy", "default-config", "connectors.path", "processors.path", "pipelines.path", "log.level", "log.format", "api-address", "api-token-file", "api-ca-file", "api-cert", "api-key"); err != nil {
		return err
	}
	if ruled && a.remote.address != "" && command.Name() != "serve" {
		return fault.New(fault.InvalidArgument, "--policy and --default-config do not hold for what a server runs").Suggest("Give them to penstock serve, or leave --api-address out.")
	}
	keepPrivate(&a.workspace, a.workspace.Policy)
	keepPrivate(&a.workspace, a.workspace.DefaultConfig)
	if a.workspace.Dir, err = filepath.Abs(cmp.Or(a.workspace.Dir, ".")); err != nil {
		return err
	}
	if err := cmp.Or(a.log.start(a.Stderr), a.foreign.apply(command.Flags(), &a.workspace, stored)); err != nil {
		return err
	}
	a.workspace.PluginFolders = slices.DeleteFunc([]string{a.connectorsPath, a.foreign.processorsPath}, func(path string) bool { return path == "" })
	if a.invoke, err = a.remote.invoker(&a.workspace, a.Service); err != nil {
		return err
	}
	return a.Service.Open(a.workspace)
}

// keepPrivate keeps configs from a file that a flag names, if it names one.
func keepPrivate(workspace *op.Workspace, file string) {
	if path, err := filepath.Abs(file); err == nil && file != "" {
		workspace.Private = append(workspace.Private, path)
	}
}

// guardFlags may not be empty, since a script's unset variable must not lift a guard.
var guardFlags = []string{"token-file", "auth-config", "tls-cert", "tls-key", "tls-client-ca", "policy", "default-config"}

// readVariables gives the named flags their PENSTOCK_* variables, where they were not set.
func readVariables(command *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := command.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" && slices.Contains(guardFlags, name) {
			return fault.New(fault.InvalidArgument, "--%s is empty", name).Suggest("Name a file, or leave the flag out.")
		}
		variable := "PENSTOCK_" + strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(name))
		if value := os.Getenv(variable); value != "" && !command.Flags().Changed(name) {
			if err := command.Flags().Set(name, value); err != nil {
				return fault.New(fault.InvalidArgument, "%s: %w", variable, err)
			}
		}
	}
	return nil
}

// readOwnVariables is readVariables for all the flags that are the command's own.
func readOwnVariables(command *cobra.Command) error {
	var own []string
	command.LocalNonPersistentFlags().VisitAll(func(flag *pflag.Flag) { own = append(own, flag.Name) })
	return readVariables(command, own...)
}
