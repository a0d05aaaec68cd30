// Package connectors lists what the binary can read, do and write.
package connectors

import (
	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/connectors/bigquery"
	"github.com/penstock-io/penstock/internal/connectors/file"
	"github.com/penstock-io/penstock/internal/connectors/generator"
	"github.com/penstock-io/penstock/internal/connectors/kafka"
	"github.com/penstock-io/penstock/internal/connectors/log"
	"github.com/penstock-io/penstock/internal/connectors/mysql"
	"github.com/penstock-io/penstock/internal/connectors/postgres"
	"github.com/penstock-io/penstock/internal/connectors/rest"
	"github.com/penstock-io/penstock/internal/connectors/s3"
	"github.com/penstock-io/penstock/internal/connectors/singer"
	"github.com/penstock-io/penstock/internal/connectors/sqlite"
	"github.com/penstock-io/penstock/internal/transform"
)

// Catalog returns the built-in connectors and transforms.
func Catalog() *connector.Catalog {
	return &connector.Catalog{
		Sources:    []connector.Definition[connector.Source]{file.Source(), postgres.Source(), mysql.Source(), sqlite.Source(), s3.Source(), kafka.Source(), rest.Source(), singer.Source(), generator.Source()},
		Transforms: transform.All(),
		Sinks:      []connector.Definition[connector.Sink]{file.Sink(), postgres.Sink(), mysql.Sink(), sqlite.Sink(), s3.Sink(), kafka.Sink(), rest.Sink(), bigquery.Sink(), log.Sink()},
	}
}
