package spec

import (
	"bytes"
	"slices"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
)

// merged lays a stream's settings over the pipeline's. Those for another connector or connection stand alone.
func merged(base *setting.Value, basePath string, over *setting.Value, overPath string) (*setting.Value, engine.Site) {
	site := engine.Site{Path: basePath, Moved: map[string]string{}}
	if over == nil {
		return base.Clone(), site
	}
	if base == nil || over.Shape != setting.Map || namesAnother(base, over) {
		site.Path = overPath
		return over.Clone(), site
	}
	for _, entry := range over.Entries {
		site.Moved[entry.Key] = overPath + fault.Pointer(entry.Key)
	}
	return overlaid(base, over), site
}

// namesAnother reports whether over names a connector or a connection that base does not.
func namesAnother(base, over *setting.Value) bool {
	return slices.ContainsFunc([]string{"type", connectionKey}, func(key string) bool {
		return over.Get(key) != nil && (base.Get(key) == nil || base.Get(key).Text != over.Get(key).Text)
	})
}

func overlaid(base, over *setting.Value) *setting.Value {
	if base == nil || base.Shape != setting.Map || over.Shape != setting.Map {
		return over.Clone()
	}
	result := base.Clone()
	result.Inherited = false
	for _, entry := range over.Entries {
		entry.Value = overlaid(base.Get(entry.Key), entry.Value)
		if i := slices.IndexFunc(result.Entries, func(e setting.Entry) bool { return e.Key == entry.Key }); i >= 0 {
			result.Entries[i] = entry
		} else {
			result.Entries = append(result.Entries, entry)
		}
	}
	return result
}

// sameSettings does not mind the order of the keys.
func sameSettings(a, b *setting.Value) bool {
	if a == nil || b == nil {
		return a == b
	}
	return len(a.Entries) == len(b.Entries) && !slices.ContainsFunc(a.Entries, func(entry setting.Entry) bool {
		other := b.Get(entry.Key)
		return other == nil || !bytes.Equal(entry.Value.JSON(), other.JSON()) || textOf(entry.Value) != textOf(other)
	})
}
