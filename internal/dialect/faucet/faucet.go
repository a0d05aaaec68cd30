// Package faucet translates faucet's pipeline files.
package faucet

import (
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect"
)

// Dialect is faucet's.
func Dialect() dialect.Dialect {
	return dialect.Dialect{Name: "faucet", Recognises: recognises, Translate: translate}
}

func recognises(document *setting.Value) bool { return document.Get("pipeline") != nil }

func translate(*setting.Value) ([]dialect.Pipeline, fault.List) {
	return nil, fault.List{dialect.Unsupported("/pipeline", "faucet's files cannot be read")}
}
