// Package conduit translates Conduit's pipeline files.
package conduit

import (
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect"
)

// Dialect is Conduit's.
func Dialect() dialect.Dialect {
	return dialect.Dialect{Name: "Conduit", Recognises: recognises, Translate: translate}
}

func recognises(document *setting.Value) bool { return document.Get("pipelines") != nil }

func translate(*setting.Value) ([]dialect.Pipeline, fault.List) {
	return nil, fault.List{dialect.Unsupported("/pipelines", "Conduit's files cannot be read")}
}
