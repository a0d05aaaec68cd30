// Command relay is the file source as a plugin, so that the benchmark can tell what the protocol costs.
package main

import (
	"github.com/penstock-io/penstock/connector/plugin"
	"github.com/penstock-io/penstock/internal/connectors/file"
)

func main() { plugin.Serve(plugin.Plugin{Source: file.Source()}) }
