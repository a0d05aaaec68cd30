package trust

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func confined(t *testing.T) *connector.Env {
	dir := t.TempDir()
	for _, name := range []string{"data/a.csv", "data/masked/m.csv", "data2/b.csv", "private.csv", "penstock.yaml"} {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(name), 0o666))
	}
	for link, target := range map[string]string{"data/in.csv": "a.csv", "data/out.csv": "../private.csv", "data/up": "..", "data/dangling.csv": "../new.csv"} {
		must(t, os.Symlink(target, filepath.Join(dir, link)))
	}
	must(t, os.Link(filepath.Join(dir, "penstock.yaml"), filepath.Join(dir, "data/hard.csv")))
	return &connector.Env{Workspace: dir, Screen: &Policy{Allow: Allowances{Folders: []Place{PlaceAt(dir, "data")}},
		Private: []Place{PlaceAt(dir, "penstock.yaml")}, Reserved: []Place{PlaceAt(dir, "data/masked")}}}
}

func TestAPathStaysInTheAllowedFolder(t *testing.T) {
	env := confined(t)
	for name, allowed := range map[string]bool{
		"data/a.csv": true, "data/in.csv": true, "data/new/b.csv": true, "data2/../data/a.csv": true, "data/up/data/a.csv": true,
		"private.csv": false, "data/../private.csv": false, "data2/b.csv": false, "data/out.csv": false, "data/up/private.csv": false,
		"data/dangling.csv": false, "data/hard.csv": false, "data/masked/m.csv": false, "data/MASKED/m.csv": false, "/": false,
	} {
		if _, err := env.Path(name); (err == nil) != allowed {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestALinkThatAppearsAfterTheCheckLeadsNowhere(t *testing.T) {
	env := confined(t)
	path, err := env.Path("data/late.csv")
	must(t, err)
	must(t, os.Symlink("../private.csv", filepath.Join(env.Workspace, "data/late.csv")))
	if file, err := path.Open(); err == nil {
		t.Errorf("opened it; closing gave %v", file.Close())
	}
}

func TestWhatAConnectionOffers(t *testing.T) {
	connection := &Connection{Name: "shop", Terms: Terms{Streams: []string{"orders", "line_*", "sales.*", "v_exact"}}}
	for _, c := range []struct {
		object  record.Object
		offered bool
	}{
		{record.Object{Name: "orders", Aliases: []string{"public.orders"}}, true},
		{record.Object{Name: "Orders"}, false},
		{record.Object{Name: "line_items"}, true},
		{record.Object{Name: "line_x.pay"}, false},
		{record.Object{Name: "sales.pay"}, true},
		{record.Object{Name: "pay", Kin: []string{"orders"}}, false},
		{record.Object{Name: "line_view", Derived: true}, false},
		{record.Object{Name: "v_exact", Derived: true}, true},
	} {
		if got := codeOf(connection.Screen(&Policy{Trusted: true}, Place{}, false).Object(c.object)); (got == "") != c.offered || (got != "" && got != fault.TrustStream) {
			t.Errorf("%+v: got %q", c.object, got)
		}
	}
}
