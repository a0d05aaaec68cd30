package deadletter

import (
	"testing"

	"github.com/penstock-io/penstock/internal/connectors"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/trust"
)

func TestALetterKeepsTheSlashThatStartsItsStreamsName(t *testing.T) {
	pipeline, findings := spec.Load(t.Context(), "name: p\nsource: {type: generator}\nsink: {type: log}\n",
		spec.Options{Catalog: connectors.Catalog(), Policy: &trust.Policy{Trusted: true}})
	must(t, findings.Err())
	const table = "/BIC/SALES"
	letter := &Letter{Stream: table}
	if letter.Home(pipeline); letter.Stream != table || letter.stray != nil {
		t.Errorf("a letter of %s would be replayed into %s (stray: %v)", table, letter.Stream, letter.stray)
	}
}
