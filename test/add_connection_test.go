package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
)

func TestAddingConnections(t *testing.T) {
	w := newWorkspace(t)
	add := func(line string) answer { return w.ask("", strings.Fields("connections add "+line)...) }
	first := w.good(add("shop --type postgres --url ${env:SHOP_URL} --streams orders,line_* --mask *email*=hash --mask-key ${env:KEY} --access read-write"))
	w.equal(len(first.Result.Findings), 0)
	const shop = "connections:\n  shop:\n    type: postgres\n    url: ${env:SHOP_URL}\n    access: read-write\n    mask_key: ${env:KEY}\n" +
		"    streams: [orders, line_*]\n    mask:\n      \"*email*\": hash\n"
	w.equal(w.get("penstock.yaml"), shop)
	info, err := os.Stat(filepath.Join(w.dir, "penstock.yaml"))
	w.must(err)
	w.equal(info.Mode(), "-rw-------")

	const below = "\n# Runs\nstore: memory   # for now"
	w.put("penstock.yaml", shop+below)
	w.good(add("drop --root incoming --set delimiter=; --set header=false"))
	want := shop + "  drop:\n    type: file\n    root: incoming\n    delimiter: ;\n    header: false\n" + below
	w.equal(w.get("penstock.yaml"), want)

	for line, code := range map[string]fault.Code{
		"drop --root other": fault.InvalidArgument, "x --url ${env:X}": fault.InvalidArgument, "x --root a --set root=b": fault.InvalidArgument,
		"x --type postgrs": fault.NotFound, "x --type postgres": fault.FieldRequired, "x --root a --set delimeter=;": fault.FieldUnknown,
		"x --root a --mask a=hash": fault.FieldInvalid, "x --root a --mask a=hide": fault.FieldInvalid, "a/b --root a": fault.FieldInvalid,
	} {
		w.refused(add(line), code)
	}
	w.equal(w.get("penstock.yaml"), want)
	w.equal(w.files(), "penstock.yaml")

	w.good(w.ask("", "connections", "add", "sheet", "--path", "a.csv", "--description", "Mine: #1\nstore: x", "--set", "columns={zip: string}"))
	w.contains(w.get("penstock.yaml"), "description: \"Mine: #1\\nstore: x\"\n    path: a.csv\n    columns:\n      zip: string\n")
}

func TestAddingALiteralPasswordWarnsWithoutShowingIt(t *testing.T) {
	w := newWorkspace(t)
	stdout, stderr := w.run(0, "", "connections", "add", "shop", "--url", "postgres://u:hunter2@db/shop", "--mask", "a=hash", "--mask-key", "hunter2")
	w.contains(stderr, string(fault.LintSecret), "${secret:SHOP_URL}", "${secret:SHOP_MASK_KEY}")
	w.equal(strings.Contains(stdout+stderr, "hunter2"), false)
	w.contains(w.get("penstock.yaml"), "type: postgres\n    url: postgres://u:hunter2@db/shop\n")
}
