package spec

import (
	"context"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/trust"
)

// Reserved lists the places that untrusted configs may reach only through a connection: the files that hold
// connections' secrets, and the data of those with masks or streams.
func (o *Operator) Reserved(catalog *connector.Catalog, workspace string) (places []trust.Place) {
	for _, c := range slices.Concat(o.Connections, o.withheld) {
		settings := settingsOf(catalog, c.Type)
		for _, entry := range c.block.Entries {
			for _, name := range argumentsOf("file:", entry.Value) {
				places = append(places, trust.PlaceAt(workspace, name))
			}
			// A connection with a fault may have misspelt its mask.
			if isPlace(settings, entry.Key) && !usesVault(entry.Value) && (c.Narrowed() || len(c.Faults) > 0) {
				places = append(places, pathPlaces(workspace, entry.Value)...)
			}
		}
	}
	return places
}

func isPlace(settings *setting.Field, key string) bool {
	return key == "root" || (settings != nil && settings.Member(key) != nil && settings.Member(key).Role == setting.RolePath)
}

// pathPlaces returns the fixed folder of a glob, or a file and the logs that SQLite keeps beside it.
func pathPlaces(workspace string, value *setting.Value) (places []trust.Place) {
	l := newLoader(context.Background(), Options{Workspace: workspace, Policy: &trust.Policy{Trusted: true}})
	l.root = value
	l.expand(value, "")
	path := textOf(value)
	if strings.ContainsAny(path, "*?[{") {
		path, _ = doublestar.SplitPattern(path)
	}
	place := trust.PlaceAt(workspace, path)
	for _, suffix := range []string{"-wal", "-journal"} {
		places = append(places, trust.PlaceAt(workspace, place.Path()+suffix))
	}
	return append(places, place)
}
