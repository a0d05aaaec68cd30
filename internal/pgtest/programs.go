package pgtest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// findPrograms returns the folder that holds initdb and postgres.
func findPrograms() (string, error) {
	if folder := os.Getenv("PENSTOCK_TEST_PG_BIN"); folder != "" {
		if !hasServer(folder) {
			return "", fmt.Errorf("PENSTOCK_TEST_PG_BIN is %s, which lacks initdb or postgres", folder)
		}
		return filepath.Abs(folder)
	}
	var folders []string
	if initdb, err := exec.LookPath("initdb"); err == nil {
		// The other programs stand beside the file, not beside a link to it.
		resolved, _ := filepath.EvalSymlinks(initdb)
		folders = append(folders, filepath.Dir(cmp.Or(resolved, initdb)))
	}
	if output, err := exec.Command("pg_config", "--bindir").Output(); err == nil {
		folders = append(folders, strings.TrimSpace(string(output)))
	}
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin") // the pattern is valid
	slices.SortFunc(debian, func(a, b string) int { return cmp.Compare(b, a) })
	folders = append(folders, debian...)
	if i := slices.IndexFunc(folders, hasServer); i >= 0 {
		return folders[i], nil
	}
	return "", errors.New("the PostgreSQL server is not installed: run `sudo apt-get install -y postgresql` " +
		"(macOS: `brew install postgresql`), or set PENSTOCK_TEST_PG_BIN to the folder of initdb; `go test -short` needs no server")
}

func hasServer(folder string) bool {
	_, noInitdb := exec.LookPath(filepath.Join(folder, "initdb"))
	_, noServer := exec.LookPath(filepath.Join(folder, "postgres"))
	return noInitdb == nil && noServer == nil
}
