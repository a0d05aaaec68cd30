package test

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/internal/testtool"
)

// shell runs a script in the workspace, with the checkout's path in $CHECKOUT.
func (w *workspace) shell(script string) string {
	w.Helper()
	checkout, err := filepath.Abs("..")
	w.must(err)
	command := exec.CommandContext(w.Context(), "sh", "-ec", script)
	command.Dir, command.Env = w.dir, slices.Concat(os.Environ(), w.env, []string{"CHECKOUT=" + checkout})
	output, err := command.CombinedOutput()
	if err != nil {
		w.Fatalf("%v\n%s", err, output)
	}
	return string(output)
}

// doesTheMainJob copies, verifies and scaffolds with an installed binary, in a folder that has nothing else.
func doesTheMainJob(t *testing.T, installed, version string) {
	w := &workspace{T: t, dir: t.TempDir(), env: []string{"PENSTOCK=" + installed}}
	w.put("in.csv", "id,amount\n9007199254740993,0.10\n")
	w.put("p.yaml", pipeline("type: file, path: in.csv", "type: sqlite, path: copy.db"))
	w.contains(w.shell(`"$PENSTOCK" version; "$PENSTOCK" run p.yaml; "$PENSTOCK" verify p.yaml; "$PENSTOCK" run --from copy.db --table in --to out.jsonl; "$PENSTOCK" connector new acme`), "penstock "+version+" ")
	w.equal([]any{w.get("out.jsonl"), w.has("penstock-connector-acme/penstock/connector/plugin/plugin.go")}, []any{`{"id":9007199254740993,"amount":0.10}` + "\n", true})
}

func TestAnArchiveAndADebianPackageInstallAndWork(t *testing.T) {
	if testtool.Need(t, "dpkg-deb"); runtime.GOOS != "linux" {
		t.Skip("it runs the Linux binary")
	}
	w, name := newWorkspace(t), "penstock_1.2.3-rc1_linux_"+runtime.GOARCH
	w.shell(`OUT=$PWD VERSION=v1.2.3-rc1 TARGETS=linux/` + runtime.GOARCH + ` sh "$CHECKOUT/scripts/dist"; sha256sum -c SHA256SUMS; tar xzf *.tar.gz; dpkg-deb -R *.deb root`)
	w.equal(strings.Count(w.get("SHA256SUMS"), "\n"), 2)
	installed := filepath.Join(w.dir, name, "penstock")
	doesTheMainJob(t, installed, "v1.2.3-rc1")
	program, err := elf.Open(installed)
	w.must(err)
	libraries, err := program.ImportedLibraries()
	w.equal([]any{libraries, err, program.Section(".interp") == nil, program.Close()}, []any{[]string{}, nil, true, nil})

	w.shell(`cmp root/usr/bin/penstock ` + name + `/penstock; bash -n root/usr/share/bash-completion/completions/penstock; for script in postinst prerm postrm; do sh -n root/DEBIAN/$script; done
dpkg --compare-versions "$(dpkg-deb -f *.deb Version)" lt 1.2.3`)
	w.contains(w.get("root/usr/share/zsh/vendor-completions/_penstock")+w.get("root/usr/share/fish/vendor_completions.d/penstock.fish"), "#compdef penstock", "complete -c penstock")
	w.contains(w.get("root/lib/systemd/system/penstock.service"), "\nExecStart=/usr/bin/penstock serve\n")

	// The server takes each variable that the package suggests.
	for line := range strings.Lines(w.get("root/etc/default/penstock")) {
		if variable, suggested := strings.CutPrefix(strings.TrimSpace(line), "#PENSTOCK_"); suggested && variable != "LOG_FORMAT=json" {
			w.env = append(w.env, "PENSTOCK_"+variable)
		}
	}
	s := w.serve()
	w.held(w.parse(s.tool(s.token(), "run_pipeline", arguments{"config": harmless})))
}

func TestGoInstallTakesItFromAGitURL(t *testing.T) {
	testtool.Need(t, "git")
	w := newWorkspace(t)
	const module = "github.com/penstock-io/penstock"
	w.env = []string{"CGO_ENABLED=0", "GOBIN=" + w.dir, "GOPRIVATE=" + module, "GOFLAGS=-ldflags=-w", "GIT_CONFIG_GLOBAL=" + filepath.Join(w.dir, "gitconfig")}
	w.put("gitconfig", `[user]
	name = test
	email = test@example.invalid
[url "file://`+w.dir+`/repository"]
	insteadOf = https://`+module+"\n")
	// Go's caches take a version to mean the same files for ever, so it is named after them.
	version := "v0.0.0-tree" + w.shell(`git init -q repository; cd repository; git --work-tree="$CHECKOUT" add -A; git commit -qm all; git write-tree`)[:12]
	defer w.shell(`cache=$(go env GOMODCACHE)
for kept in "$cache/` + module + `@` + version + `" "$cache/cache/download/` + module + `/@v/` + version + `".* $(grep -ls "https://` + module + `$" "$cache"/cache/vcs/*.info | sed 's/\.info$//'); do
	if [ -e "$kept" ]; then chmod -R u+w "$kept"; rm -rf "$kept"; fi
done`)
	w.shell(`git -C repository tag ` + version + `; go install ` + module + `/cmd/penstock@` + version)
	doesTheMainJob(t, filepath.Join(w.dir, "penstock"), version)
}
